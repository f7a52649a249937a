import { acknowledgePlayback } from "./playback.js";
import { Timeline } from "./timeline/timeline.js";

const RTVI_VERSION = "2.3.0";
const $ = (selector) => document.querySelector(selector);
const sleep = (seconds) => new Promise((resolve) => setTimeout(resolve, 1000 * seconds));

function status(text, className = "") {
  Object.assign($("#status"), { textContent: text, className });
}

function showInCall(inCall) {
  $("#mode").disabled = $("#microphone").hidden = $("#synthesised").hidden = inCall;
  $("#hang-up").hidden = !inCall;
}

async function post(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

// A caller is a function that gives the audio to send. `call` is an EventTarget: it emits each record's type.
function microphone() {
  return navigator.mediaDevices.getUserMedia({ audio: { echoCancellation: true, channelCount: 1 } });
}

async function synthesised(call, signal) {
  const lines = await post("api/caller", {}, signal);
  const context = new AudioContext();
  signal.addEventListener("abort", () => context.close());
  const line = context.createMediaStreamDestination();
  // With nothing connected, the browser sends no audio between the lines.
  const silence = new ConstantSourceNode(context, { offset: 0 });
  silence.connect(line);
  silence.start();

  async function speak() {
    for (const { after, wait_s, rate, pcm } of lines) {
      if (after) await new Promise((resolve) => call.addEventListener(after, resolve, { once: true }));
      await sleep(wait_s);
      if (signal.aborted) return;
      const samples = new Int16Array(Uint8Array.from(atob(pcm), (byte) => byte.charCodeAt(0)).buffer);
      const buffer = new AudioBuffer({ length: samples.length, sampleRate: rate });
      buffer.copyToChannel(Float32Array.from(samples, (sample) => sample / 32768), 0);
      const source = new AudioBufferSourceNode(context, { buffer });
      source.connect(line);
      source.connect(context.destination);
      source.start();
      await new Promise((resolve) => (source.onended = resolve));
    }
  }
  speak();
  return line.stream;
}

/** Draws records as they come, and moves the present along between them. */
function drawLive(signal) {
  const timeline = new Timeline($("main"));
  let began = Infinity; // On this page's clock. The least delayed record tells it best.
  requestAnimationFrame(function frame(now) {
    if (signal.aborted) return timeline.end();
    timeline.follow(now / 1000 - began);
    requestAnimationFrame(frame);
  });
  return (record) => {
    began = Math.min(began, performance.now() / 1000 - record.t);
    timeline.add(record);
  };
}

async function connect(caller, signal, hangUp) {
  const stock = $("#stock").checked;
  const call = new EventTarget();
  const stream = await caller(call, signal);
  const peer = new RTCPeerConnection({ iceServers: [] });
  const channel = peer.createDataChannel("rtvi");
  let playback;
  function close() {
    playback?.stop();
    peer.close();
    for (const track of stream.getTracks()) track.stop();
  }
  if (signal.aborted) return close();
  signal.addEventListener("abort", close);

  const draw = drawLive(signal);
  const send = (type, data) => channel.send(JSON.stringify({ label: "rtvi-ai", id: crypto.randomUUID(), type, data }));
  channel.onopen = () => {
    if (!stock) playback = acknowledgePlayback(peer, (t, d) => send("client-message", { t, d }));
    send("client-ready", { version: RTVI_VERSION, about: { library: "voicelight-demo" } });
    status(stock ? "Connected. Stock Pipecat keeps a sentence only if all of it played." : "Connected.");
  };
  channel.onmessage = (message) => {
    const { type, data } = JSON.parse(message.data);
    if (type === "error") status(data.error, "error");
    if (type !== "server-message") return;
    playback?.onServerMessage(data);
    if (data.type !== "voicelight-record") return;
    draw(data.record);
    call.dispatchEvent(new Event(data.record.type));
  };
  channel.onclose = () => hangUp();
  peer.onconnectionstatechange = () => peer.connectionState === "failed" && hangUp("The connection failed.");
  peer.ontrack = ({ track }) => ($("audio").srcObject = new MediaStream([track]));
  peer.addTrack(stream.getAudioTracks()[0]);

  // The offer needs no candidates: the browser reaches the server's, and is answered at that address.
  const offer = await peer.createOffer();
  await peer.setLocalDescription(offer);
  await peer.setRemoteDescription(await post("api/call", { sdp: offer.sdp, stock }, signal));
}

function start(caller) {
  const controller = new AbortController();
  function hangUp(error) {
    if (controller.signal.aborted) return;
    controller.abort();
    showInCall(false);
    if (error) status(error, "error");
    else if (!$("#status").className) status("The call has ended.");
  }
  $("#hang-up").onclick = window.onpagehide = () => hangUp();
  showInCall(true);
  status("Connecting…");
  connect(caller, controller.signal, hangUp).catch((error) => hangUp(`The call could not start: ${error.message}`));
}

$("#microphone").onclick = () => start(microphone);
$("#synthesised").onclick = () => start(synthesised);
new Timeline($("main"));
