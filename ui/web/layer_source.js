// Loads layer data from ui/activation_job.py, for the still image and for the camera.
const MAX_CACHED_RESPONSES = 12;
const CAMERA_FRAME_WIDTH = 480;

function parseResponse(buffer) {
  const end = new Uint8Array(buffer).indexOf(10);
  const header = JSON.parse(new TextDecoder().decode(buffer.slice(0, end)));
  return { ...header, values: new Float32Array(buffer.slice(end + 1)) };
}

function createLayerSource(path) {
  const cache = new Map(); // Promises by query string, least recently used first.

  async function request(query) {
    const response = await fetch(`${path}/data?${query}`);
    if (!response.ok) throw new Error(await response.text());
    return parseResponse(await response.arrayBuffer());
  }

  function get(parameters) {
    const query = String(new URLSearchParams(parameters));
    const promise = cache.get(query) ?? request(query);
    promise.catch(() => cache.delete(query));
    cache.delete(query);
    cache.set(query, promise);
    if (cache.size > MAX_CACHED_RESPONSES) cache.delete(cache.keys().next().value);
    return promise;
  }

  return {
    getScene: () => get({}),
    getLayer: (name, ownScale) => get({ layer: name, own_scale: ownScale }),
    async getChannel(layer, channel) {
      const area = layer.shape[1] * layer.shape[2];
      const index = Math.floor(channel / layer.blockSize);
      const block = index === layer.blockIndex ? layer : await get({ layer: layer.name, block: index });
      const offset = (channel % layer.blockSize) * area;
      return block.values.subarray(offset, offset + area);
    },
  };
}

// Streams camera frames with the options from `getRequest()`. One frame is in flight at a time, so the camera's other
// frames are dropped and none is queued. Returns the function that stops the stream.
async function startCamera(path, getRequest, onFrame, onError) {
  if (!navigator.mediaDevices) throw new Error("Browsers allow the camera only on localhost or over HTTPS.");
  const stream = await navigator.mediaDevices.getUserMedia({ video: { width: { ideal: 640 } } });
  const video = make("video", { srcObject: stream, muted: true, playsInline: true });
  const canvas = make("canvas", { width: CAMERA_FRAME_WIDTH });
  let isInFlight = false;
  let isStopped = false;
  stream.getVideoTracks()[0].onended = () => onError("The camera was disconnected.");

  function sendFrame() {
    if (isInFlight || isStopped || !video.videoWidth) return;
    canvas.height = Math.round((canvas.width * video.videoHeight) / video.videoWidth);
    canvas.getContext("2d", { willReadFrequently: true }).drawImage(video, 0, 0, canvas.width, canvas.height);
    isInFlight = socket.send({ do: "frame", image: canvas.toDataURL("image/jpeg", 0.9).split(",")[1], ...getRequest() });
  }

  function receive(report, response) {
    if (report.message) return onError(report.message);
    if (!response.length) return;
    isInFlight = false;
    return onFrame(parseResponse(response.buffer));
  }

  const socket = follow(path, receive, onError);
  (function poll() {
    sendFrame();
    if (!isStopped) requestAnimationFrame(poll); // Suspended while the tab is hidden.
  })();
  video.play().catch((error) => isStopped || onError(error.message));
  return () => {
    isStopped = true;
    stream.getTracks().forEach((track) => track.stop());
    socket.close();
  };
}
