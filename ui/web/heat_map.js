// A map of values over the photo. The browser colours it, so opacity and hovering cost the server nothing.
function createHeatMap(root, pick, onHover) {
  const photo = make("img", { alt: "The picture, with the map over it", draggable: false });
  const heat = make("canvas");
  const [outline, chosen, hovered, readout] = ["outline", "cell", "cell", "readout"].map((className) =>
    make("div", { className, hidden: true }),
  );
  const figure = make("div", { className: "figure" }, photo, heat, outline, chosen, hovered, readout);
  const opacity = make("input", { type: "range", min: 0, max: 1, step: 0.01 });
  const key = make("div");
  const control = make("label", { className: "quiet" }, "Opacity", opacity);
  root.append(figure, make("div", { className: "footer" }, key, control));
  let data, values, job, touched;

  function place(node, box) {
    node.hidden = !box;
    if (!box) return;
    const [top, left, bottom, right] = box.map((edge, side) => (100 * edge) / data.size[side % 2]);
    Object.assign(node.style, { top: `${top}%`, left: `${left}%`, height: `${bottom - top}%`, width: `${right - left}%` });
  }

  function cellBox([row, column]) {
    const [top, left, bottom, right] = data.box;
    const [height, width] = [(bottom - top) / data.shape[0], (right - left) / data.shape[1]];
    return [top + row * height, left + column * width, top + (row + 1) * height, left + (column + 1) * width];
  }

  function cellUnder({ clientX, clientY }) {
    const area = heat.getBoundingClientRect();
    const shares = [(clientY - area.top) / area.height, (clientX - area.left) / area.width];
    return shares.map((share, axis) => Math.min(Math.max(Math.floor(share * data.shape[axis]), 0), data.shape[axis] - 1));
  }

  function paint() {
    const { low, high, colours } = data.legend;
    const ramp = new OffscreenCanvas(255, 1).getContext("2d", { willReadFrequently: true });
    ramp.fillStyle = ramp.createLinearGradient(0, 0, 255, 0);
    colours.forEach((colour, index) => ramp.fillStyle.addColorStop(index / (colours.length - 1), colour));
    ramp.fillRect(0, 0, 255, 1);
    const table = new Uint32Array(ramp.getImageData(0, 0, 255, 1).data.buffer);
    const level = (value) => Math.round(254 * Math.min(Math.max((value - low) / (high - low || 1), 0), 1));
    const pixels = Uint32Array.from(values, (value) => table[level(value)]);
    [heat.height, heat.width] = data.shape;
    heat.getContext("2d").putImageData(new ImageData(new Uint8ClampedArray(pixels.buffer), heat.width), 0, 0);
    key.replaceChildren(legend(data.legend));
  }

  opacity.oninput = () => {
    touched = true;
    heat.style.opacity = opacity.value;
  };
  figure.onpointermove = (event) => {
    const cell = cellUnder(event);
    place(hovered, data.clickable && cellBox(cell));
    readout.textContent = number(values[cell[0] * data.shape[1] + cell[1]]);
    readout.hidden = false;
    onHover?.(cell);
  };
  figure.onpointerleave = () => {
    hovered.hidden = readout.hidden = true;
    onHover?.(null);
  };
  figure.onclick = (event) => data.clickable && pick(cellUnder(event));

  // While a job is still making the map, its reports carry the values so far.
  function receive(_report, partial) {
    if (!partial.length) return;
    values = new Float32Array(partial.buffer);
    const high = values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);
    data = { ...data, legend: { ...data.legend, low: -high, high } };
    paint();
  }

  return {
    close: () => job?.close(),
    update(next) {
      job?.close();
      job = next.path ? follow(next.path, receive) : null;
      data = next;
      values = data.values instanceof Float32Array ? data.values : unpack(data.values);
      opacity.value = touched ? opacity.value : data.opacity;
      heat.style.opacity = opacity.value;
      if (photo.src !== data.photo) photo.src = data.photo;
      photo.style.aspectRatio = data.size[1] / data.size[0];
      figure.style.cursor = data.clickable ? "crosshair" : "";
      paint();
      place(heat, data.box);
      place(outline, data.outline);
      place(chosen, data.chosen && cellBox(data.chosen));
    },
  };
}
