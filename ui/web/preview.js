// Previews of a slider's result, blended from the keyframes that ui/keyframes.py computes.

// Returns the interval of the ascending `stops` that contains `value`, and the logarithmic position in it from 0 to 1.
function locateBetweenStops(stops, value) {
  const index = Math.max(0, stops.slice(0, -1).findLastIndex((stop) => stop <= value));
  const fraction = Math.log(value / stops[index]) / Math.log(stops[index + 1] / stops[index]);
  return { index, fraction: Math.min(Math.max(fraction || 0, 0), 1) };
}

function createPreview(axis, inputImageUrl, canvas) {
  const inputImage = make("img", { src: inputImageUrl });
  let keyframes = []; // Each has an axis `value`, a `url` and a decoded `image`.
  let current = null; // The run's latest frame, in the same form.

  const getValue = (settings) => settings[axis.setting] / (axis.divisor ? settings[axis.divisor] : 1);

  function getTrackPosition(value) {
    const { index, fraction } = locateBetweenStops(axis.stops, value);
    return index + fraction;
  }

  async function decodeKeyframe({ value, url }) {
    const known = keyframes.find((keyframe) => keyframe.url === url);
    return { value, url, image: known?.image ?? (await createImageBitmap(new Blob([bytes(url.split(",")[1])]))) };
  }

  function draw(settings) {
    // Later entries replace earlier ones at the same position, so the input image is used only until its keyframe.
    const entries = [{ value: axis.stops[0], image: inputImage }, ...keyframes, ...(current ? [current] : [])];
    const images = new Map(entries.map(({ value, image }) => [getTrackPosition(value), image]));
    const positions = [...images.keys()].sort((a, b) => a - b);
    const position = getTrackPosition(getValue(settings));
    const lower = positions.findLast((other) => other <= position);
    const upper = positions.find((other) => other > position);
    const context = canvas.getContext("2d");
    context.drawImage(images.get(lower), 0, 0, canvas.width, canvas.height);
    if (upper === undefined) return;
    context.globalAlpha = (position - lower) / (upper - lower);
    context.drawImage(images.get(upper), 0, 0, canvas.width, canvas.height);
    context.globalAlpha = 1;
  }

  return {
    draw,
    follows: (changes) => axis.setting in changes || axis.divisor in changes,
    // The caller closes the previous image after this call.
    setCurrentImage(report, image) {
      current = report.step && !report.preview ? { value: getValue(report.settings), image } : null;
    },
    async setKeyframes(descriptions) {
      keyframes = await Promise.all(descriptions.map(decodeKeyframe));
    },
  };
}
