"""Model-written questions, and the public intents that answer them."""

INTENT_QUESTIONS = (
    "What does the caller want?",
    "What is the intent of the user?",
    "Why is the customer calling?",
    "Which of these is the request about?",
    "What is the topic?",
)
TOPIC_QUESTIONS = (
    'Is the caller asking about "{}"?',
    "Is this about {}?",
    "Does the request concern {}?",
)
OTHERS = ("something else", "other", "none of these", "anything else")

# A question, the intents that say yes to it, and intents close to those that say no.
CLINC_YES_NO = (
    ("Does the caller want to book a flight?", "book_flight", "flight_status book_hotel carry_on car_rental"),
    ("Is the user asking about the weather?", "weather", "traffic time date travel_alert"),
    ("Is the caller reporting fraud?", "report_fraud", "transactions balance damaged_card credit_score"),
    (
        "Has the caller lost something?",
        "report_lost_card lost_luggage find_phone",
        "new_card carry_on make_call",
    ),
    (
        "Does the customer want to cancel a reservation?",
        "cancel_reservation",
        "confirm_reservation restaurant_reservation",
    ),
    ("Is the caller saying goodbye?", "goodbye", "greeting yes no how_old_are_you"),
    ("Is the user thanking the agent?", "thank_you", "greeting yes no cancel"),
    ("Did the caller agree?", "yes", "no maybe cancel"),
    ("Is the caller saying no?", "no", "yes thank_you greeting"),
    ("Is the speaker unsure?", "maybe", "yes no"),
    ("Does the user want the agent to repeat itself?", "repeat", "change_volume change_language cancel"),
    (
        "Is the caller asking whether they are talking to a machine?",
        "are_you_a_bot",
        "what_is_your_name how_old_are_you",
    ),
    (
        "Is this about money or banking?",
        "balance transfer pay_bill interest_rate credit_limit",
        "calories timer mpg",
    ),
    (
        "Is this about food?",
        "recipe calories meal_suggestion cook_time food_last",
        "shopping_list_update gas_type",
    ),
    (
        "Is the question about a car?",
        "oil_change_how tire_pressure jump_start mpg tire_change",
        "flight_status plug_type",
    ),
    (
        "Does the caller want to move money between accounts?",
        "transfer",
        "balance transactions routing spending_history",
    ),
    ("Does the caller want to pay a bill?", "pay_bill", "bill_due balance payday credit_limit"),
    ("Is the customer asking where an order is?", "order_status", "order order_checks shopping_list"),
    (
        "Is the caller having a problem with a card?",
        "card_declined damaged_card report_lost_card",
        "apr rewards_balance",
    ),
    ("Does the user want music played?", "play_music", "tell_joke change_volume timer"),
    (
        "Is the user just making small talk?",
        "greeting what_are_your_hobbies do_you_have_pets",
        "transfer book_hotel alarm",
    ),
    ("Is the caller asking for time off work?", "pto_request", "payday w2 schedule_meeting time"),
    ("Does the caller need a ride?", "uber", "traffic distance gas restaurant_reservation"),
    ("Is the user asking for a translation?", "translate", "spelling definition measurement_conversion"),
    (
        "Does the caller want to know their account balance?",
        "balance",
        "transfer routing freeze_account pin_change",
    ),
    ("Should we set an alarm or a timer?", "alarm timer", "time date timezone"),
    ("The caller wants to change their PIN.", "pin_change", "routing credit_limit_change change_user_name"),
    (
        "The user is planning a trip.",
        "book_flight book_hotel travel_suggestion international_visa",
        "calendar gas",
    ),
)
BANKING_YES_NO = (
    (
        "Does the caller want a refund?",
        "request_refund",
        "card_arrival top_up_limits exchange_rate age_limit",
    ),
    (
        "Was something lost or stolen?",
        "lost_or_stolen_card lost_or_stolen_phone",
        "card_about_to_expire change_pin",
    ),
    (
        "Does the customer want to close their account?",
        "terminate_account",
        "edit_personal_details cancel_transfer",
    ),
    (
        "Is the customer waiting for a card to arrive?",
        "card_arrival",
        "card_not_working activate_my_card pending_top_up",
    ),
    (
        "Was a payment declined?",
        "declined_card_payment declined_transfer",
        "pending_card_payment card_payment_fee_charged",
    ),
    (
        "Is the caller complaining about a fee?",
        "card_payment_fee_charged transfer_fee_charged cash_withdrawal_charge",
        "card_linking atm_support",
    ),
    (
        "Is the customer reporting a problem?",
        "card_not_working top_up_failed transaction_charged_twice card_swallowed",
        "age_limit country_support visa_or_mastercard",
    ),
    (
        "Was the customer charged twice?",
        "transaction_charged_twice",
        "declined_card_payment pending_card_payment",
    ),
    (
        "Does this involve an ATM?",
        "card_swallowed atm_support declined_cash_withdrawal",
        "failed_transfer card_linking",
    ),
    (
        "Is the caller asking about exchange rates?",
        "exchange_rate",
        "top_up_limits transfer_timing country_support",
    ),
)

NEEDS_TOOL = {
    "yes": "weather calculator book_flight balance order_status exchange_rate transfer cancel_reservation "
    "timer",
    "no": "greeting goodbye thank_you yes no tell_joke are_you_a_bot what_are_your_hobbies meaning_of_life",
}
OPENERS = {
    "asking for information": "weather balance flight_status exchange_rate bill_due calories interest_rate",
    "asking to book, order or change something": "book_flight book_hotel order pin_change "
    "restaurant_reservation",
    "reporting a problem": "card_declined damaged_card lost_luggage report_fraud account_blocked",
    "something else": "greeting goodbye thank_you yes no",
}
ORDINARY = (
    "weather recipe balance directions book_hotel order_status bill_due flight_status exchange_rate "
    "translate "
    "transfer play_music interest_rate restaurant_suggestion insurance tire_pressure payday order carry_on"
)
