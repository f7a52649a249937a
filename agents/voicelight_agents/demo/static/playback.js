// Tells a VoiceLight agent how much of its audio has really played, so that its history holds only
// what the caller heard. It has no dependencies: copy it into your client.
//
//   const playback = acknowledgePlayback(peerConnection, (t, d) => client.sendClientMessage(t, d));
//   client.on("serverMessage", playback.onServerMessage);
//   playback.stop(); // when the call ends

const MEASURE_EVERY_MS = 500;

/**
 * Call this once the RTVI client is ready.
 * @param {RTCPeerConnection} peer The connection that receives the agent's audio.
 * @param {(type: string, data: object) => void} send Sends an RTVI client message.
 */
export function acknowledgePlayback(peer, send) {
  const played = (mark) => send("voicelight-played", { mark });
  const totals = new Map();
  const delays = new Map();
  let queue = Promise.resolve();
  let stopped = false;

  // The statistics are sums over all samples so far: their growth gives the delay of the latest ones.
  function update(name, seconds, samples) {
    const before = totals.get(name) ?? { seconds: 0, samples: 0 };
    if (!(samples > before.samples)) return;
    delays.set(name, (seconds - before.seconds) / (samples - before.samples));
    totals.set(name, { seconds, samples });
  }

  const timer = setInterval(async () => {
    for (const stats of (await peer.getStats()).values()) {
      if (stats.type === "inbound-rtp" && stats.kind === "audio") {
        update("jitter buffer", stats.jitterBufferDelay, stats.jitterBufferEmittedCount);
      } else if (stats.type === "media-playout") {
        update("output", stats.totalPlayoutDelay, stats.totalSamplesCount);
      }
    }
  }, MEASURE_EVERY_MS);

  played(0);
  return {
    /** Pass it the data of every RTVI server message. */
    onServerMessage(data) {
      if (data?.type !== "voicelight-mark") return;
      // A mark arrives with the audio before it, which has yet to pass the jitter buffer and the device.
      const delay = [...delays.values()].reduce((sum, seconds) => sum + seconds, 0);
      const due = new Promise((resolve) => setTimeout(resolve, 1000 * delay));
      queue = Promise.all([queue, due]).then(() => stopped || played(data.mark));
    },
    stop() {
      stopped = true;
      clearInterval(timer);
    },
  };
}
