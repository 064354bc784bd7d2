// A run on a canvas, with its sliders, curves and snapshots.
const ACTIONS = { running: ["Pause", "pause"], paused: ["Resume", "resume"], finished: ["Go on", "resume"] };

const DRAG_SETTLE_MILLISECONDS = 300; // A slider without previews applies its value after resting this long.

// The track runs from 0 to the index of the last stop, and is logarithmic between stops.
function slider({ name, label, stops, help }, onDrag, onRelease) {
  const input = make("input", { type: "range", min: 0, max: stops.length - 1, step: "any", ariaLabel: label });
  const shown = make("span", { className: "value" });
  const node = make("label", { title: help }, make("span", {}, label), shown, input);
  let value;
  let isChanging = false;
  input.oninput = () => {
    const index = Math.min(Math.floor(input.value), stops.length - 2);
    const exactValue = stops[index] * (stops[index + 1] / stops[index]) ** (input.value - index);
    value = Math.min(Math.max(Number(exactValue.toPrecision(2)), stops[0]), stops.at(-1));
    shown.textContent = input.ariaValueText = number(value);
    isChanging = true;
    onDrag({ [name]: value });
  };
  // A drag that ends where it began fires no change event.
  input.onchange = input.onpointerup = input.onpointercancel = () => {
    if (isChanging) onRelease({ [name]: value });
    isChanging = false;
  };
  const show = (settings) => {
    if (isChanging) return;
    const { index, fraction } = locateBetweenStops(stops, settings[name]);
    input.value = index + fraction;
    shown.textContent = input.ariaValueText = number(settings[name]);
  };
  return { node, show };
}

// A loss falls on a logarithmic scale. A term named with a minus is one that is to rise, on a linear scale.
function curve(term, caption) {
  const name = term.replace("-", "");
  const [value, height] = name === term ? [(point) => point[name], Math.log] : [(point) => -point[name], Number];
  const line = svg("polyline");
  const latest = make("span", { className: `loss-${name}` });
  const chart = svg("svg", { viewBox: "-2 -12 104 124", preserveAspectRatio: "none" }, line);
  const show = (points) => {
    const drawn = points.filter((point) => Number.isFinite(height(value(point))));
    const heights = drawn.map((point) => height(value(point)));
    // The content term starts at almost zero, which would flatten the rest of its curve.
    const settled = heights.length > 2 ? heights.slice(1) : heights;
    const [low, high] = [Math.min(...settled), Math.max(...heights)];
    const y = (height) => Math.min(100, (100 * (high - height)) / (high - low || 1));
    line.setAttribute("points", drawn.map(({ step }, i) => `${(100 * step) / drawn.at(-1).step},${y(heights[i])}`).join(" "));
    latest.textContent = points.length ? number(value(points.at(-1))) : "";
  };
  return { node: make("div", {}, make("span", {}, caption), latest, chart), show };
}

// One picture, perhaps with another to slide over it; or a batch as captioned tiles.
function stage({ size: [height, width], tiles, across, before, clickable }, pick) {
  const count = tiles || 1;
  const canvases = Array.from({ length: count }, () => make("canvas", { height, width, role: "img", ariaLabel: "The result" }));
  const captions = canvases.map(() => make("figcaption"));
  const node = make("div", { className: tiles ? "sheet" : "figure" });
  node.style = `--aspect: ${(width * across) / (height * Math.ceil(count / across))}; --across: ${across}; --split: 50%`;
  if (tiles) {
    const face = (canvas, tile) => (clickable ? make("button", { onclick: () => pick({ tile }) }, canvas) : canvas);
    node.append(...canvases.map((canvas, tile) => make("figure", {}, face(canvas, tile), captions[tile])));
  } else node.append(canvases[0]);
  const badge = make("span", { className: "badge", hidden: true }, "Preview");
  node.append(badge);
  if (before) {
    const split = make("input", { type: "range", min: 0, max: 100, step: 0.1, value: 50, ariaLabel: "Before and after" });
    split.oninput = () => node.style.setProperty("--split", `${split.value}%`);
    node.append(make("img", { src: before, alt: "Before" }), make("div", { className: "divider" }), split);
  }
  const draw = (column) => canvases.forEach((canvas, tile) => canvas.getContext("2d").drawImage(column, 0, -tile * height));
  const label = (texts) => texts.forEach((text, tile) => (captions[tile].textContent = text));
  return { node, draw, label, badge, canvas: canvases[0], below: tiles ? "" : captions[0] };
}

function describe({ state, step, steps, secondsLeft }) {
  if (state !== "running") return `${state === "paused" ? "Paused at step" : "Finished after"} ${step}${state === "paused" ? "" : " steps"}`;
  if (!step) return "Starting…";
  return `Step ${step} of ${steps} · ${timeLeft(secondsLeft)}`;
}

function connect(root, data, pick) {
  let settings, revision, action, state, settleTimer;
  let latestReport, latestImage;
  let draggedSettings = null; // The settings under the pointer, while a slider with previews is dragged.
  let pendingChangeId = null; // Identifies a change that no report reflects yet.
  let points = [];
  const { send, close } = follow(data.path, receive, tell);
  const button = (text, onclick) => make("button", { onclick }, text);

  const figure = stage(data, pick);
  const preview = data.previewAxis && createPreview(data.previewAxis, data.before, figure.canvas);
  const progress = make("div");
  const status = make("span", { className: "status quiet" }, "Connecting…");
  const message = make("div", { className: "message", role: "alert", hidden: true });
  const snapshots = make("div", { className: "snapshots" });
  const play = button("Pause", () => send({ do: action }));
  const compare = button("Compare", () => (compare.ariaPressed = String(figure.node.classList.toggle("comparing"))));
  compare.hidden = !data.before;
  const others = (data.steerable ? ["Restart", "Snapshot"] : []).map((text) => button(text, () => send({ do: text.toLowerCase() })));
  const bar = make("div", { className: "bar" }, play, ...others, compare, status);

  // The page hears of a slider only on release, to update its link and its Python lines.
  const change = (changes) => pick({ settings: { ...Object.assign(settings, changes) } });
  const sliders = data.sliders.map((options) => slider(options, drag, release));
  const curves = Object.entries(data.terms).map(([name, caption]) => curve(name, caption));
  const group = (className, parts) => make("div", { className }, ...parts.map(({ node }) => node));
  const left = make("div", {}, figure.node, figure.below, make("div", { className: "progress" }, progress), bar, message, snapshots);
  const right = make("div", {}, group("sliders", sliders), group("curves", curves));
  root.replaceChildren(make("div", { className: "layout" }, left, right));

  function drag(changes) {
    if (!settings) return;
    clearTimeout(settleTimer);
    if (preview?.follows(changes)) {
      if (!draggedSettings) send({ do: "preview" });
      draggedSettings = { ...settings, ...changes };
      paint();
    } else {
      settleTimer = setTimeout(() => send({ do: "tune", settings: changes }), DRAG_SETTLE_MILLISECONDS);
    }
  }

  function release(changes) {
    if (!settings) return;
    clearTimeout(settleTimer);
    const changeId = Math.random();
    if (send({ do: "tune", settings: changes, changeId }) && draggedSettings) pendingChangeId = changeId;
    draggedSettings = null;
    change(changes);
    paint();
  }

  // The canvas shows blended keyframes from the start of a drag until the run is as refined as they are.
  function paint() {
    const isPreview = Boolean(draggedSettings || pendingChangeId || latestReport.preview);
    if (isPreview) preview.draw(draggedSettings ?? settings);
    else figure.draw(latestImage);
    figure.badge.hidden = !isPreview;
    others.forEach((node) => (node.disabled = isPreview && node.textContent === "Snapshot"));
    status.textContent = draggedSettings ? "Release to refine" : pendingChangeId ? "Starting…" : describe(latestReport);
  }

  function snapshot({ id, thumbnail, settings: kept }) {
    const title = `Go back to: ${data.sliders.map(({ name, label }) => `${label} ${kept[name]}`).join(", ")}`;
    const restore = button(make("img", { src: thumbnail, alt: "Snapshot" }), () => {
      send({ do: "restore", id });
      change(kept);
    });
    const forget = make("button", { className: "forget", ariaLabel: "Remove", onclick: () => send({ do: "forget", id }) }, "×");
    return make("div", {}, Object.assign(restore, { title }), forget);
  }

  function tell(text) {
    message.textContent = text ?? "";
    message.hidden = !text;
  }

  function show(report) {
    // Only what did not come from the sliders may move them, or a thumb would jump under the pointer.
    if (report.revision !== revision) {
      pendingChangeId = null;
      ({ revision, settings } = report);
      sliders.forEach((part) => part.show(settings));
    }
    points = points.slice(0, report.firstPoint).concat(report.points);
    curves.forEach((part) => part.show(points));
    if (report.snapshots) snapshots.replaceChildren(...report.snapshots.map(snapshot));
    const [text, next] = ACTIONS[report.state];
    if (play.textContent !== text) play.textContent = text;
    action = next;
    progress.style.width = `${(100 * report.step) / report.steps}%`;
    latestReport = report;
    if (report.changeId === pendingChangeId) pendingChangeId = null;
    paint();
    figure.label(report.captions);
    tell(report.message);
    if (data.tellAtRest && state === "running" && report.state !== "running") pick({ step: report.step });
    ({ state } = report);
  }

  async function receive(report, file) {
    if (file.length) {
      const image = await createImageBitmap(new Blob([file]));
      preview?.setCurrentImage(report, image);
      latestImage?.close();
      latestImage = image;
    }
    if (report.keyframes) await preview?.setKeyframes(report.keyframes);
    show(report);
  }

  return () => {
    clearTimeout(settleTimer);
    close();
  };
}

export default componentPerJob(connect);
