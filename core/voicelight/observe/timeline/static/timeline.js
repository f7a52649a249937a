// Draws a call from its event-log records, live or afterwards: lanes over time, then the transcript.
// Words only ever enter the page as text nodes.

const LANES = {
  caller: "Caller",
  probability: "P(turn over)",
  decisions: "Decisions",
  gap: "Latency",
  agent: "Agent",
  candidates: "Candidates",
  tools: "Tools",
};
const LEGEND = {
  speech: "speech", sound: "other sound", thinking: "thinking", speaking: "speaking", ducked: "ducked",
  paused: "paused", cut: "cut",
};
const STAGES = { stt: "STT", endpoint: "endpoint", llm: "LLM", tts: "TTS", playout: "playout" };
const REASONS = {
  silence: "the pause was long enough",
  no_new_words: "the sound brought no new words",
  too_long: "the turn reached its length limit",
  call_ended: "the call ended",
  words: "the caller took the floor",
  answer: "the caller answered the question",
  continuation: "the caller had not finished",
  stalled: "the reply stalled",
  tool_limit: "the tools took too long, or too many rounds",
  unconfirmed: "a tool was refused, since the caller's words were not confirmed",
  echo: "the agent's own voice",
  background: "someone in the background",
};
const LEVELS = {
  speaking: "Speaking",
  ducked: "Ducked: a sound began, and may be the caller",
  paused: "Paused: the sound went on. Nothing is lost yet",
  thinking: "Working on a reply",
};
const PIXELS_PER_SECOND = 40;
const DECISION_ROWS = 3;
const LABEL_S = 0.9;

const seconds = (value) => `${value.toFixed(2)} s`;
const clock = (t) => `${Math.floor(t / 60)}:${String(Math.floor(t % 60)).padStart(2, "0")}`;
const pixels = (t) => `${Math.max(0, t) * PIXELS_PER_SECOND}px`;
const why = (reason) => REASONS[reason] ?? reason;

function element(parent, tag, className = "", text = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { className, textContent: text }));
}

/** Bars and marks on a time axis. A bar has a key while it is open, and grows until it is closed. */
class Lanes {
  #lanes = {};
  #open = new Map();
  #rowEnds = Array(DECISION_ROWS).fill(-Infinity);
  #nextTick = 0;

  constructor(parent) {
    this.scroller = element(parent, "div", "scroller");
    this.scroller.tabIndex = 0;
    this.strip = element(this.scroller, "div", "strip");
    for (const [name, label] of Object.entries({ ...LANES, axis: "" })) {
      const lane = element(this.strip, "div", `lane ${name}`);
      element(lane, "div", "name", label);
      this.#lanes[name] = element(lane, "div", "track");
    }
  }

  mark(lane, className, t, title = "", text = "") {
    const mark = element(this.#lanes[lane], "div", className, text);
    mark.title = title;
    mark.style.left = pixels(t);
    return mark;
  }

  bar(lane, className, from, to, title) {
    const bar = this.mark(lane, `bar ${className}`, from, title);
    bar.style.width = pixels(to - from);
    return bar;
  }

  open(key, lane, className, t, title) {
    this.close(key, t);
    const bar = this.bar(lane, className, t, t, title);
    this.#open.set(key, { bar, from: t });
    return bar;
  }

  get growing() {
    return this.#open.size > 0;
  }

  opened(key) {
    return this.#open.get(key)?.bar;
  }

  close(key, t) {
    const { bar, from } = this.#open.get(key) ?? {};
    if (bar) bar.style.width = pixels(t - from);
    this.#open.delete(key);
    return bar;
  }

  /** A labelled flag, on the first row where it covers no other. */
  decision(className, t, label, title) {
    const free = this.#rowEnds.findIndex((end) => end <= t);
    const row = free < 0 ? this.#rowEnds.indexOf(Math.min(...this.#rowEnds)) : free;
    this.#rowEnds[row] = t + (label.length * 6.5 + 12) / PIXELS_PER_SECOND;
    this.mark("decisions", `flag ${className}`, t, `${seconds(t)}: ${title}`, label).style.setProperty("--row", row);
  }

  advance(t) {
    for (const { bar, from } of this.#open.values()) bar.style.width = pixels(t - from);
    this.strip.style.setProperty("--length", pixels(t + 2));
    for (; this.#nextTick <= t; this.#nextTick += 5) this.mark("axis", "tick", this.#nextTick, "", clock(this.#nextTick));
  }

  show(t) {
    this.scroller.scrollTo({ left: (t - 3) * PIXELS_PER_SECOND });
    this.scroller.scrollIntoView({ block: "nearest" });
  }
}

export class Timeline {
  #lanes;
  #list;
  #median;
  #gaps = [];
  #tools = new Map();
  #now = 0;
  #lastSound; // The caller's latest bar.
  #estimate; // The latest estimate that the turn is over.
  #draft; // The row of what the caller has said since the last decision about their words.
  #finals = [];
  #committed; // The row of the last turn, which may yet be taken back.
  #reply; // The agent's latest row.
  #playing = false;
  #level = "speaking";

  constructor(root) {
    root.replaceChildren();
    const card = element(root, "section", "card");
    this.#lanes = new Lanes(card);
    const legend = element(card, "div", "legend");
    for (const [name, label] of Object.entries(LEGEND)) element(legend, "span", `key ${name}`, label);
    this.#median = element(legend, "span", "median");
    this.#list = element(root, "ol", "card transcript");
  }

  /** Draw the next record. Types that it does not know are skipped. */
  add(record) {
    if (!Number.isFinite(record.t)) return;
    this.#now = Math.max(this.#now, record.t);
    this.#caller(record);
    this.#turn(record);
    this.#agent(record);
    this.#work(record);
    if (record.type === "latency") this.#latency(record);
  }

  /** In a live call: move the present to `t`, and keep it in view. In a silence the last turn stays. */
  follow(t) {
    this.#lanes.advance(Math.max(this.#now, this.#lanes.growing ? t : Math.min(t, this.#now + 1)));
    this.#lanes.scroller.scrollLeft = this.#lanes.scroller.scrollWidth;
    this.#list.scrollTop = this.#list.scrollHeight;
  }

  /** There are no more records. */
  end() {
    this.#lanes.advance(this.#now);
  }

  #caller({ type, t, ago_s, text, final, p_end, sources }) {
    const lanes = this.#lanes;
    switch (type) {
      case "sound_started":
      case "speech_started":
        this.#lastSound = lanes.opened("caller") ?? lanes.open("caller", "caller", "sound", t - ago_s);
        if (type === "speech_started") this.#lastSound.classList.replace("sound", "speech");
        break;
      case "sound_stopped":
        lanes.close("caller", t - ago_s);
        break;
      case "background_speech":
        lanes.mark("caller", "murmur", t, "Someone else is talking");
        break;
      case "typed":
      case "transcript":
        if (!text.trim()) break;
        if (type === "transcript" && this.#lastSound) this.#lastSound.title = text;
        this.#draft ??= this.#row("caller draft", t);
        this.#draft.words.textContent = [...this.#finals, text].join(" ");
        if (final !== false) this.#finals.push(text);
        break;
      case "evidence": {
        const parts = Object.entries(sources ?? {}).map(([name, value]) => `\n${name}: ${value.toFixed(2)}`);
        const title = `P(turn over) = ${p_end.toFixed(2)}${parts.join("")}`;
        // Of estimates too close to label apart, the latest is the one that counts.
        if (t - this.#estimate?.t < LABEL_S) this.#estimate.mark.textContent = "";
        const mark = lanes.mark("probability", "estimate", t, title, p_end.toFixed(2));
        mark.style.setProperty("--p", p_end);
        this.#estimate = { t, mark };
      }
    }
  }

  #turn({ type, t, text, reason, silence_s, p_end, promotes }) {
    const lanes = this.#lanes;
    switch (type) {
      case "commit": {
        const odds = p_end == null ? "" : `, P(turn over) ${p_end.toFixed(2)}`;
        const note = `Ended after ${seconds(silence_s)}${odds}: ${why(reason)}`;
        lanes.decision("commit", t, "commit", note);
        this.#committed = this.#callerRow("", t, text, note);
        this.#settle(promotes, t, "promoted", "Used: the final words agreed");
        this.#reply = undefined;
        break;
      }
      case "take_back":
        lanes.decision("cut", t, "take back", why("continuation"));
        this.#committed?.item.remove();
        this.#finals.unshift(text);
        break;
      case "backchannel":
        lanes.decision("aside", t, "backchannel", `only an acknowledgement: ${text}`);
        this.#callerRow("aside", t, text, "A backchannel: the agent goes on");
        break;
      case "ignore":
        lanes.decision("aside", t, reason, `${why(reason)}: ${text}`);
        this.#callerRow("aside", t, text, `Ignored: ${why(reason)}`);
        break;
      case "abandon":
        lanes.decision("aside", t, "no words", "there was nothing to answer");
    }
  }

  #agent({ type, t, word, unheard, reason, text }) {
    const lanes = this.#lanes;
    const enter = (state) => lanes.open("agent", "agent", state, t, LEVELS[state]);
    switch (type) {
      case "reply_started":
        if (!lanes.opened("agent")) enter("thinking");
        break;
      case "playback_started":
        if (!this.#playing) enter(this.#level);
        this.#playing = true;
        if (!this.#reply || this.#reply.over) this.#reply = this.#row("agent", t);
        break;
      case "duck":
      case "pause":
      case "resume":
        this.#level = { duck: "ducked", pause: "paused", resume: "speaking" }[type];
        if (this.#playing) enter(this.#level);
        break;
      case "word_heard":
        this.#reply?.words.append(`${word} `);
        break;
      case "bridge":
        lanes.decision("aside", t, "bridge", `a tool is slow, so the agent says: ${text}`);
        break;
      case "interrupt":
        lanes.decision("cut", t, "interrupt", why(reason));
        lanes.mark("agent", "cut", t, `Cut: ${why(reason)}`);
        if (this.#reply && !this.#reply.over) element(this.#reply.notes, "span", "cut", `Cut: ${why(reason)}`);
      // falls through
      case "reply_ended":
        lanes.close("agent", t);
        this.#playing = false;
        this.#level = "speaking";
        if (this.#reply) this.#reply.over = true;
        break;
      case "cut":
        if (unheard) element((this.#reply ??= this.#row("agent", t)).words, "del", "", unheard).title = "Not in history";
        if (this.#reply) this.#reply.over = true;
    }
  }

  #work({ type, t, generation, text, call_id, name }) {
    const lanes = this.#lanes;
    switch (type) {
      case "speculate":
        lanes.open(`candidate ${generation}`, "candidates", "candidate", t, `A private reply to: ${text}`);
        break;
      case "withdraw":
        this.#settle(generation, t, "withdrawn", "Withdrawn: the caller went on, or the words changed");
        break;
      case "candidate_lost":
        this.#settle(generation, t, "withdrawn", "Given up: it called a tool, or the context changed");
        break;
      case "tool_started":
        if (this.#tools.has(call_id)) break; // A background tool is announced twice.
        lanes.open(`tool ${call_id}`, "tools", "tool", t, name);
        this.#tools.set(call_id, { name, t, label: lanes.mark("tools", "total", t, "", name) });
        break;
      case "tool_finished": {
        const tool = this.#tools.get(call_id);
        this.#tools.delete(call_id);
        if (!tool) break;
        lanes.close(`tool ${call_id}`, t);
        tool.label.textContent = `${tool.name} ${seconds(t - tool.t)}`;
        tool.label.style.left = pixels(t);
      }
    }
  }

  #settle(generation, t, className, fate) {
    const bar = this.#lanes.close(`candidate ${generation}`, t);
    if (!bar) return;
    bar.classList.add(className);
    bar.title += `\n${fate}`;
  }

  /** Show where the time between the caller's last sound and the agent's first went. */
  #latency(record) {
    const stages = Object.entries(STAGES).map(([stage, label]) => [stage, label, record[`${stage}_s`]]);
    const total = stages.reduce((sum, [, , length]) => sum + length, 0);
    const { notes } = (this.#reply ??= this.#row("agent", record.t));
    element(notes, "b", "latency", seconds(total));
    let from = record.t - total;
    for (const [stage, label, length] of stages) {
      if (length >= 0.005) {
        const text = `${label} ${seconds(length)}`;
        this.#lanes.bar("gap", stage, from, from + length, text);
        element(notes, "span", `key ${stage}`, text);
      }
      from += length;
    }
    this.#lanes.mark("gap", "total", record.t, "", seconds(total));
    const gaps = this.#gaps;
    gaps.splice(gaps.findLastIndex((gap) => gap < total) + 1, 0, total);
    this.#median.textContent = `Median latency ${seconds((gaps[gaps.length >> 1] + gaps[(gaps.length - 1) >> 1]) / 2)}`;
  }

  #callerRow(className, t, text, note) {
    this.#draft?.item.remove();
    this.#draft = undefined;
    this.#finals = [];
    const row = this.#row(`caller ${className}`, t);
    row.words.textContent = text;
    element(row.notes, "span", "", note);
    return row;
  }

  #row(className, t) {
    const item = element(this.#list, "li", className);
    element(item, "button", "when", clock(t)).onclick = () => this.#lanes.show(t);
    element(item, "span", "who", className.startsWith("agent") ? "Agent" : "Caller");
    return { item, words: element(item, "p", "words"), notes: element(item, "p", "notes") };
  }
}
