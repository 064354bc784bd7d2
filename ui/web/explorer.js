// The Activations page. It owns the selection, paints without a rerun, and then tells Python, which updates the URL.
const REPORT_DELAY_MILLISECONDS = { click: 30, key: 400 }; // A run of arrow keys becomes one history entry.
const RANKINGS = ["mean", "peak", "number"];

const findLargestIndex = (values) => values.reduce((best, value, index) => (value > values[best] ? index : best), 0);
const formatCount = (count) => count.toLocaleString("en-US");
const isIndexBelow = (index, count) => index !== null && index >= 0 && index < count;

function createExplorer(root, path, pick) {
  const source = createLayerSource(path);
  let selection; // { layer, channel, position, rank, own_scale }. A null channel or position means the largest.
  let hover = {}; // The `channel` or `position` under the pointer, which is shown without being selected.
  let scene, layer, order, channelValues, cameraFrame, stopCamera;
  let renderId = 0;
  let reportTimer, reportId;
  let drawn = {}; // What the diagram and the grid show, since redrawing them is the slow part.

  const div = (className, ...children) => make("div", { className }, ...children);
  const layerSelect = make("select", { ariaLabel: "Layer", onchange: () => selectLayer(layerSelect.value) });
  const rankButtons = RANKINGS.map((rank) => make("button", { onclick: () => select({ rank }) }, rank[0].toUpperCase() + rank.slice(1)));
  const ownScale = make("input", { type: "checkbox", onchange: () => select({ own_scale: ownScale.checked }) });
  const mapControls = div(
    "map-controls",
    div("segments", "Rank by", div("", ...rankButtons)),
    make("label", { title: "Shows weak channels, but not how weak they are." }, ownScale, "Own scale for each"),
  );
  const cameraButton = make("button", { className: "outlined", onclick: toggleCamera }, "Live camera");
  const message = make("div", { className: "message", role: "alert", hidden: true });
  const classes = make("ol", { className: "top-classes", hidden: true });
  const [layerHeading, channelHeading] = [make("h3"), make("h3")];
  const [diagramNode, gridNode, chartNode, mapNode, note] = [div(""), div(""), div(""), div(""), div("quiet note")];
  const patch = make("canvas", { role: "img", ariaLabel: "The receptive field" });
  const readout = make("span");
  const photo = make("img", { className: "input-image", alt: "The network's input" });
  const link = make("button", { className: "link", onclick: () => report({ channel: getChannel(), open: true }) }, "What it looks for →");
  const detail = div("", div("heading", channelHeading, link), mapNode, div("patch", patch, readout), photo);
  const columns = div("columns", div("", layerHeading, gridNode, chartNode, note), detail);
  const controls = div("controls", make("label", {}, "Layer", layerSelect), mapControls, cameraButton);
  root.replaceChildren(diagramNode, controls, message, classes, columns);

  const selectChannel = (channel, device) => select({ channel, position: null }, device);
  const selectLayer = (name, device) => select({ layer: name, channel: null, position: null }, device);
  const toPosition = (cell) => cell && cell[0] * layer.shape[2] + cell[1];
  const diagram = createLayerDiagram(diagramNode, selectLayer);
  const grid = createTileGrid(gridNode, selectChannel, (channel) => setHover({ channel }));
  const chart = createUnitChart(chartNode, selectChannel, (channel) => setHover({ channel }));
  const heatMap = createHeatMap(mapNode, (cell) => select({ position: toPosition(cell) }), (cell) => setHover({ position: toPosition(cell) }));

  async function select(changes, device = "click") {
    selection = { ...selection, ...changes };
    hover = {};
    clearTimeout(reportTimer);
    const id = (reportId = Math.random());
    await render(); // The rerun would compete with loading the layer.
    if (id === reportId) reportTimer = setTimeout(report, REPORT_DELAY_MILLISECONDS[device]);
  }

  function report(extra = {}) {
    clearTimeout(reportTimer);
    pick({ ...selection, ...extra, reportId });
  }

  function setHover({ channel = null, position = null }) {
    if (channel === (hover.channel ?? null) && position === (hover.position ?? null)) return;
    hover = { channel, position };
    render();
  }

  function getChannel() {
    if (isIndexBelow(selection.channel, layer.kind === "map" ? layer.shape[0] : layer.values.length)) return selection.channel;
    return layer.kind === "map" ? order[0] : findLargestIndex(layer.values);
  }

  function showMessage(text) {
    message.textContent = text ?? "";
    message.hidden = !text;
  }

  // Loads what the selection needs and paints it. A later call supersedes an earlier one that is still loading.
  async function render() {
    const id = ++renderId;
    try {
      const loading = cameraFrame ?? source.getLayer(selection.layer, selection.own_scale);
      scene ??= await loadScene();
      if (id === renderId) paintControls();
      const loaded = await loading;
      if (id !== renderId) return;
      setLayer(loaded);
      if (layer.kind === "map") {
        const channel = cameraFrame?.channel ?? hover.channel ?? getChannel();
        const values = cameraFrame?.values ?? (await source.getChannel(layer, channel));
        if (id !== renderId) return;
        channelValues = values;
        paintLayout();
        paintMap(channel);
      } else {
        paintLayout();
        if (layer.kind === "units") paintUnits(hover.channel ?? getChannel());
      }
    } catch (error) {
      if (id === renderId) showMessage(error.message);
    }
  }

  async function loadScene() {
    const loaded = await decodePhoto(await source.getScene());
    layerSelect.replaceChildren(...loaded.layers.map(({ name, label }) => make("option", { value: name }, label)));
    return loaded;
  }

  async function decodePhoto(frame) {
    const image = make("img", { src: frame.photo });
    await image.decode();
    return { ...frame, image };
  }

  // The camera keeps the order of its first frame at each layer, or tiles would jump.
  function setLayer(loaded) {
    const orderKey = [loaded.name, selection.rank, Boolean(cameraFrame)].join();
    if (loaded.kind === "map" && orderKey !== drawn.orderKey) {
      const strengths = unpack(loaded[selection.rank === "peak" ? "peak" : "mean"]);
      order = [...strengths.keys()];
      if (selection.rank !== "number") order.sort((a, b) => strengths[b] - strengths[a]);
      drawn.orderKey = orderKey;
    }
    layer = loaded;
  }

  function paintControls() {
    if (drawn.layer !== selection.layer) diagram.update({ ...scene, chosen: selection.layer });
    layerSelect.value = drawn.layer = selection.layer;
    rankButtons.forEach((button, index) => (button.ariaPressed = String(RANKINGS[index] === selection.rank)));
    ownScale.checked = selection.own_scale;
  }

  function paintLayout() {
    const [isMap, isUnits] = [layer.kind === "map", layer.kind === "units"];
    mapControls.hidden = gridNode.hidden = mapNode.hidden = patch.hidden = !isMap;
    chartNode.hidden = photo.hidden = !isUnits;
    detail.hidden = !isMap && !isUnits;
    classes.hidden = !cameraFrame && !layer.isOutput;
    if (!classes.hidden) classes.replaceChildren(...(cameraFrame ?? scene).classes.map(createClassItem));
    const dead = isMap || layer.isActivation ? `, ${formatCount(layer.deadCount)} dead` : "";
    if (isMap) {
      layerHeading.textContent = `${formatCount(layer.shape[0])} channels of ${layer.shape[2]} × ${layer.shape[1]}${dead}`;
      note.textContent = "A dead channel is nowhere above zero on this picture. It may well respond to another.";
    } else if (isUnits) {
      layerHeading.textContent = `${formatCount(layer.values.length)} units${dead}`;
      note.textContent = "Units of this layer see the whole picture, so they have a value and no map.";
    } else {
      layerHeading.textContent = `${layer.shape.join(" × ")} values`;
      note.textContent = "They are split or rearranged for attention, so they form no map. Choose a layer before or after.";
    }
  }

  function createClassItem({ label, probability }) {
    const percentage = `${(100 * probability).toFixed(1)}%`;
    return make("li", { style: `--probability: ${percentage}` }, make("span", {}, label), make("b", {}, percentage));
  }

  function paintMap(channel) {
    const { photo: url, size, image } = cameraFrame ?? scene;
    const chosen = getChannel();
    if (drawn.tiles !== layer.tiles || drawn.order !== order || drawn.chosen !== chosen) {
      const measure = selection.rank === "peak" ? "peak" : "mean";
      grid.update({ ...layer.tiles, noun: "Channel", order, values: layer[measure], measure, chosen, clickable: true, height: 480 });
      Object.assign(drawn, { tiles: layer.tiles, order, chosen });
    }
    const hasPosition = channel === chosen && isIndexBelow(selection.position, channelValues.length);
    const selectedPosition = hasPosition ? selection.position : findLargestIndex(channelValues);
    const toCell = (position) => [Math.floor(position / layer.shape[2]), position % layer.shape[2]];
    const position = hover.position ?? selectedPosition;
    const [row, column] = toCell(position);
    const [[top, bottom], [left, right]] = [layer.rowIntervals[row], layer.columnIntervals[column]];
    const high = channelValues.reduce((largest, value) => Math.max(largest, Math.abs(value)), 0);
    const isSigned = channelValues.some((value) => value < 0);
    const colours = layer.palettes[isSigned ? "signed" : "positive"];
    channelHeading.textContent = `Channel ${channel}`;
    heatMap.update({
      photo: url, size, values: channelValues, shape: layer.shape.slice(1), box: layer.box, opacity: 0.65,
      legend: { low: isSigned ? -high : 0, high, colours, caption: "activation" },
      chosen: toCell(selectedPosition), outline: [top, left, bottom, right], clickable: true,
    });
    Object.assign(patch, { width: right - left, height: bottom - top });
    patch.getContext("2d").drawImage(image, -left, -top);
    const coversImage = bottom - top === size[0] && right - left === size[1];
    readout.replaceChildren(
      `The unit at row ${row}, column ${column} has the value `, make("b", {}, number(channelValues[position])),
      ". Its receptive field is ", make("b", {}, `${layer.receptiveField} px`),
      coversImage ? " across, which covers the whole picture." : " across, framed above.",
    );
  }

  function paintUnits(unit) {
    chart.draw(layer.values, unit);
    channelHeading.textContent = `Unit ${unit}${layer.isOutput ? `: ${scene.labels[unit]}` : ""}`;
    readout.replaceChildren("Its value is ", make("b", {}, number(layer.values[unit])), ".");
    photo.src = (cameraFrame ?? scene).photo;
  }

  async function toggleCamera() {
    if (stopCamera) return closeCamera();
    const getRequest = () => ({ layer: selection.layer, ownScale: selection.own_scale, channel: hover.channel ?? (layer ? getChannel() : 0) });
    cameraButton.disabled = true;
    showMessage(null);
    try {
      stopCamera = await startCamera(path, getRequest, showCameraFrame, closeCamera);
      cameraButton.ariaPressed = "true";
      if (!cameraButton.isConnected) closeCamera(); // The page changed while the browser asked for permission.
    } catch (error) {
      showMessage(`The camera could not be started: ${error.message}`);
    }
    cameraButton.disabled = false;
  }

  async function showCameraFrame(frame) {
    const decoded = await decodePhoto(frame);
    if (!stopCamera) return;
    cameraFrame = decoded;
    await render();
  }

  function closeCamera(errorText) {
    stopCamera?.();
    stopCamera = cameraFrame = null;
    cameraButton.ariaPressed = "false";
    showMessage(errorText);
    render();
  }

  function handleKey(event) {
    const [target] = event.composedPath();
    const usesArrows = target.closest?.("input:not([type=checkbox]), select, textarea, [role=dialog], [role=radiogroup], [role=menu], [role=slider]");
    if (!layer || usesArrows || event.altKey || event.ctrlKey || event.metaKey) return;
    const layerStep = { ArrowUp: -1, ArrowDown: 1 }[event.key];
    const channelStep = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (layerStep) {
      const next = scene.layers[scene.layers.findIndex(({ name }) => name === selection.layer) + layerStep];
      if (next) selectLayer(next.name, "key");
    } else if (channelStep && layer.kind !== "other" && layer.name === selection.layer) {
      const channels = layer.kind === "map" ? order : [...layer.values.keys()];
      const next = channels[channels.indexOf(getChannel()) + channelStep];
      if (next !== undefined) selectChannel(next, "key");
    } else return;
    event.preventDefault();
  }

  document.addEventListener("keydown", handleKey);
  return {
    // Python's selection is out of date until it has received the last report.
    update(data) {
      if (reportId && data.reportId !== reportId) return;
      selection = data.selection;
      render();
    },
    close() {
      document.removeEventListener("keydown", handleKey);
      clearTimeout(reportTimer);
      renderId++;
      reportId = null;
      stopCamera?.();
      [diagram, grid, heatMap].forEach((part) => part.close());
    },
  };
}

export default component((root, pick) => {
  let path, explorer;
  return {
    update(data) {
      if (data.path !== path) {
        explorer?.close();
        path = data.path;
        explorer = createExplorer(root, path, pick);
      }
      explorer.update(data);
    },
    close: () => explorer?.close(),
  };
});
