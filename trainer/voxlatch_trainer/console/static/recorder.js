// Records one utterance, posts it, and shows the server's next step without reloading the page.

// Speaker models need the unprocessed signal, as the door's microphone delivers it.
const AUDIO_CONSTRAINTS = { autoGainControl: false, echoCancellation: false, noiseSuppression: false };
const BITS_PER_SECOND = 128_000;
const POLL_INTERVAL_MS = 80;
const SILENCE_DB = -70;
const SPEECH_ABOVE_NOISE_DB = 15;
const PAUSE_BELOW_PEAK_DB = 30;
const MIN_SPEECH_POLLS = 3; // a click is shorter
const MICROPHONE_ERRORS = {
  NotAllowedError: "The microphone is blocked. Allow it in the browser's settings for this site, or upload memos.",
  NotFoundError: "This device has no microphone. Upload memos instead.",
};

let stopRecording = null;
let isBusy = false;

function showStatus(form, label, message) {
  form.querySelector("button span").textContent = label;
  form.querySelector("#recorder-status").textContent = message;
}

function measureLevelDb(analyser) {
  const samples = new Float32Array(analyser.fftSize);
  analyser.getFloatTimeDomainData(samples);
  const power = samples.reduce((sum, sample) => sum + sample * sample, 0) / samples.length;
  return Math.max(10 * Math.log10(power), SILENCE_DB);
}

// Returns whether `levelsDb`, one for each poll, are speech and then a pause of `pauseMs`.
function hasEnded(levelsDb, pauseMs) {
  // The first polls may precede the signal, and so say nothing about the noise.
  const noiseDb = Math.min(...levelsDb.slice(-Math.ceil(pauseMs / POLL_INTERVAL_MS)));
  const thresholdDb = Math.max(noiseDb + SPEECH_ABOVE_NOISE_DB, Math.max(...levelsDb) - PAUSE_BELOW_PEAK_DB);
  const isSpeech = levelsDb.map((levelDb) => levelDb > thresholdDb);
  const pausePolls = isSpeech.length - 1 - isSpeech.lastIndexOf(true);
  return isSpeech.filter(Boolean).length >= MIN_SPEECH_POLLS && pausePolls * POLL_INTERVAL_MS >= pauseMs;
}

async function recordUtterance(form) {
  const context = new AudioContext(); // before any await, since Safari needs it inside the tap
  let stream, timer;
  try {
    stream = await navigator.mediaDevices.getUserMedia({ audio: AUDIO_CONSTRAINTS });
    const analyser = new AnalyserNode(context, { fftSize: 4096 });
    context.createMediaStreamSource(stream).connect(analyser);
    const recorder = new MediaRecorder(stream, { audioBitsPerSecond: BITS_PER_SECOND });
    const recording = new Promise((resolve) => (recorder.ondataavailable = ({ data }) => resolve(data)));
    const [levelsDb, startMs] = [[], performance.now()];
    stopRecording = () => recorder.state === "recording" && recorder.stop();
    recorder.start();
    form.classList.add("recording");
    showStatus(form, "Stop", "Speak now. It stops by itself.");
    timer = setInterval(() => {
      levelsDb.push(measureLevelDb(analyser));
      form.querySelector("meter").value = levelsDb.at(-1);
      const isTooLong = performance.now() - startMs > Number(form.dataset.maxMs);
      if (isTooLong || hasEnded(levelsDb, Number(form.dataset.pauseMs))) stopRecording();
    }, POLL_INTERVAL_MS);
    return await recording;
  } finally {
    clearInterval(timer);
    stopRecording = null;
    stream?.getTracks().forEach((track) => track.stop());
    context.close();
    form.classList.remove("recording");
    form.querySelector("meter").value = SILENCE_DB;
  }
}

async function submitUtterance(form) {
  const body = new FormData(form);
  if (body.get("door")) {
    showStatus(form, "Listening", "Speak at the door once it has announced the recording.");
  } else if (!window.isSecureContext) {
    return showStatus(form, "Record", "The microphone needs HTTPS or localhost. Upload memos instead.");
  } else {
    try {
      body.set("audio", await recordUtterance(form), "utterance");
    } catch (error) {
      return showStatus(form, "Record", MICROPHONE_ERRORS[error.name] ?? `The microphone failed: ${error.message}`);
    }
    showStatus(form, "Checking", "Checking the recording…");
  }
  try {
    const response = await fetch(form.action, { method: "POST", body });
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const nextStep = page.getElementById("recording");
    if (!nextStep) return showStatus(form, "Record", page.querySelector(".notice p").textContent);
    document.getElementById("recording").replaceWith(nextStep);
    if (response.redirected) history.replaceState(null, "", response.url);
    nextStep.querySelector("button.large").focus();
  } catch {
    showStatus(form, "Record", "The recording did not reach the server. The earlier ones are kept, so try again.");
  }
}

document.addEventListener("submit", async (event) => {
  if (event.target.id !== "recorder") return;
  event.preventDefault();
  if (isBusy) return stopRecording?.();
  isBusy = true;
  await submitUtterance(event.target).finally(() => (isBusy = false));
});
