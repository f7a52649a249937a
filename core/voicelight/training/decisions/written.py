"""Model-written turns for what the public intents lack: manner, negation, and asking for a person.

They have no splits, and the embedded default's weights were chosen with them in view.
"""

from voicelight.decide import Choice, Question, YesNo

PERSON = (
    "Can I talk to a real person?",
    "Get me a human.",
    "Operator.",
    "Representative, please.",
    "I'd like to speak with someone.",
    "Put me through to an agent.",
    "Is there anybody I can talk to?",
    "I don't want to talk to a robot.",
    "Let me speak to your manager.",
    "Transfer me to customer service.",
    "I need a live agent right now.",
    "Could you have somebody call me back?",
    "Connect me to a member of staff.",
    "This isn't working, I want a supervisor.",
    "um can I just speak to a person please",
    "Agent.",
)

ASKING_FOR_A_PERSON = (
    "Is the caller asking for a person?",
    "Does the user want to speak to a human?",
    "Should the call be transferred to a live agent?",
    "Is the customer requesting a representative?",
)

# For each question, turns by their answer, separated by bars.
TURNS: list[tuple[Question, dict[str, str]]] = [
    (
        YesNo("Is the caller angry?"),
        {
            "yes": "This is ridiculous, I have been waiting for an hour.|You people are useless.|"
            "I am sick of being lied to.|How many times do I have to say it, just fix it!",
            "no": "Hi, I'd like to check my booking.|That's great, thanks a lot.|"
            "No rush, whenever you have a moment.|My bill is a bit higher this month, could you explain?",
        },
    ),
    (
        YesNo("Is this urgent?"),
        {
            "yes": "Water is pouring through my ceiling.|I need it right now, my flight leaves in an hour.|"
            "My father has collapsed.|Someone is using my card as we speak, stop it quickly.",
            "no": "I was wondering about your opening hours.|No hurry, next month is fine.|"
            "Do you sell gift cards?|I might upgrade some time next year.",
        },
    ),
    (
        YesNo("Does the caller mention a day or a date?"),
        {
            "yes": "Could we do Thursday instead?|It was due on the fifth of March.|"
            "I ordered it last Monday.|"
            "I'd like a table for tomorrow.",
            "no": "Could we do the window seat instead?|It cost forty dollars.|I ordered a blue one.|"
            "I'd like a table for two.",
        },
    ),
    (
        YesNo("Is the customer satisfied?"),
        {
            "yes": "Perfect, that's exactly what I needed.|It works now, brilliant.|I love the new plan.|"
            "You have been really helpful.",
            "no": "It still doesn't work.|That's not what I asked for.|I'm disappointed with the new plan.|"
            "You have been no help at all.",
        },
    ),
    (
        YesNo("Does the caller want to cancel?"),
        {
            "yes": "Please end my subscription.|I won't be needing the room after all.|Cancel it.|"
            "I'd like to call off my appointment.",
            "no": "No, don't cancel it, just change the date.|I want to keep my subscription.|"
            "I'd like to add another night.|What time is my appointment?",
        },
    ),
    (
        YesNo("Did the caller give their name?"),
        {
            "yes": "Hi, this is Maria Lopez.|My name is Tom.|It's under Chen, David Chen.|"
            "Priya Nair speaking.",
            "no": "Hi, I have a question.|What is your name?|It's under the sofa.|"
            "I'd rather not say who I am.",
        },
    ),
    (
        YesNo("Is the caller asking a question?"),
        {
            "yes": "when do you close|How much is it?|Can I bring my dog?|do you deliver to Leeds",
            "no": "I'll be there at six.|That's all, thanks.|My dog is a beagle.|I live in Leeds",
        },
    ),
    (
        YesNo("Does the caller want to end the call?"),
        {
            "yes": "That's everything, bye.|I have to go now.|No, nothing else, thank you.|"
            "Talk to you later.",
            "no": "Wait, one more thing.|Hello, can you hear me?|I also need to change my address.|"
            "Tell me more.",
        },
    ),
    (
        YesNo("Did the caller accept the offer?"),
        {
            "yes": "Sure, sign me up.|Yeah, that works for me.|Okay, let's do it.|Sounds good, I'll take it.",
            "no": "No thanks.|I'm not interested in the offer.|That's too expensive for me.|"
            "I think I'll pass.",
        },
    ),
    (
        Choice("How does the caller feel?", ["happy", "angry", "worried"]),
        {
            "happy": "That's wonderful news!|It arrived early, I'm thrilled.|"
            "I'm not worried any more, thank you.",
            "angry": "This is a disgrace.|I am not happy with you at all.|Stop wasting my time.",
            "worried": "What if it doesn't arrive in time?|I'm scared someone has my details.|"
            "I hope he's all right.",
        },
    ),
    (
        Choice("What is the sentiment?", ["positive", "negative", "neutral"]),
        {
            "positive": "The food was excellent.|Not bad at all, I really liked it.|Best service I've had.",
            "negative": "The room was filthy.|I can't say I enjoyed it.|Never again.",
            "neutral": "The meeting is at three.|My number ends in four two.|I'm calling about my order.",
        },
    ),
    (
        Choice("What does the caller want?", ["refund", "replacement", "delivery status", "something else"]),
        {
            "refund": "I want my money back.|Don't send a replacement, just pay me back.|"
            "Credit my card, please.",
            "replacement": "I don't want a refund, send me a new one.|Can you swap it for one that works?",
            "delivery status": "Where is my parcel?|Has it shipped yet?|It should have come on Monday.",
            "something else": "What time do you close?|I forgot my password.|Are you hiring?",
        },
    ),
    (
        Choice("Which team should take the call?", ["billing", "technical support", "sales"]),
        {
            "billing": "I was charged twice.|When is my payment due?|I need a copy of my invoice.",
            "technical support": "My router keeps dropping out.|The app crashes when I log in.|"
            "The screen is black.",
            "sales": "I'd like to buy ten more licences.|What plans do you offer?|"
            "I'm thinking of signing up.",
        },
    ),
    (
        Choice("How did the caller answer?", ["yes", "no", "not sure"]),
        {
            "yes": "Yeah, go ahead.|Absolutely.|That's right.",
            "no": "Nope.|Definitely not.|I'd rather you didn't.",
            "not sure": "Hmm, I don't know.|Maybe, let me think.|I have no idea.",
        },
    ),
]
RARELY_YES = {
    "Is the caller angry?",
    "Is this urgent?",
    "Is the customer satisfied?",
    "Does the caller want to cancel?",
    "Did the caller give their name?",
    "Does the caller want to end the call?",
    "Did the caller accept the offer?",
}
