// Every tile shows its part of one sheet, so thousands of them cost one picture.
function createTileGrid(root, pick, onHover) {
  const tiles = make("div", { className: "tiles" });
  const scroll = make("div", { className: "scroll" }, tiles);
  const footer = make("div");
  root.append(scroll, footer);
  let shown = {};
  let sheet;
  let rest = () => []; // the tiles that wait for a scroll, since laying out thousands takes a quarter of a second
  scroll.onscroll = () => tiles.append(...rest());

  function mark(index) {
    tiles.querySelector('[aria-pressed="true"]')?.removeAttribute("aria-pressed");
    const find = () => tiles.querySelector(`[data-index="${index}"]`);
    if (!find()) tiles.append(...rest());
    const tile = find();
    tile?.setAttribute("aria-pressed", "true");
    return tile;
  }

  function scrollToTile(tile) {
    const [view, box] = [scroll.getBoundingClientRect(), tile.getBoundingClientRect()];
    if (box.top < view.top || box.bottom > view.bottom) scroll.scrollTop += box.top - view.top - 120;
  }

  tiles.onclick = ({ target }) => {
    if (!shown.clickable || !target.dataset.index) return;
    mark(target.dataset.index);
    pick(Number(target.dataset.index));
  };

  // Unlike pointerover, pointermove does not fire when the tiles change under a resting pointer.
  tiles.onpointermove = ({ target }) => {
    const index = Number(target.dataset.index);
    if (Number.isNaN(index)) return;
    target.title = `${shown.noun} ${index}: ${shown.measure} ${number(unpack(shown.values)[index])}`;
    onHover?.(index);
  };
  tiles.onpointerleave = () => onHover?.(null);

  // With `afterDecoding`, the previous sheet stays until the new one can be painted, so a stream does not flicker.
  async function setSheet(url, afterDecoding) {
    const previous = sheet;
    const next = (sheet = URL.createObjectURL(new Blob([bytes(url.split(",")[1])], { type: "image/png" })));
    if (afterDecoding) await make("img", { src: next }).decode().catch(() => {}); // It fails once superseded.
    if (sheet === next) scroll.style.setProperty("--sheet", `url(${next})`);
    URL.revokeObjectURL(previous);
  }

  function rebuild({ count, columns, shape, order, clickable, height, chosen }) {
    const rows = Math.ceil(count / columns);
    // As large as lets all tiles fit, down to a size at which they scroll instead.
    const [width, least] = [root.clientWidth || 600, clickable ? 48 : 22];
    const fits = (across) => (Math.ceil(count / across) * width * shape[0]) / shape[1] / across <= height;
    let across = 3;
    while (!fits(across) && width / (across + 1) - 4 >= least) across++;
    tiles.className = `tiles ${width / across < 42 ? "small" : ""}`;
    tiles.style = `--zoom: ${columns * 100}% ${rows * 100}%; --across: ${across};
      --aspect: ${shape[1] / shape[0]}; --cursor: ${clickable ? "pointer" : "default"}`;
    scroll.style.maxHeight = `${height + 6}px`;
    const along = (index, length) => `${length > 1 ? (100 * index) / (length - 1) : 0}%`;
    const tile = (index) => {
      const node = make(clickable ? "button" : "div", { className: "tile" });
      node.style.backgroundPosition = `${along(index % columns, columns)} ${along(Math.floor(index / columns), rows)}`;
      node.dataset.index = index;
      return node;
    };
    const waiting = [...order];
    const inView = across * Math.ceil((height * across * shape[1]) / shape[0] / width + 2);
    tiles.style.aspectRatio = (across * shape[1]) / (Math.ceil(order.length / across) * shape[0]);
    tiles.replaceChildren(...waiting.splice(0, Math.max(0, order.indexOf(chosen)) + inView).map(tile));
    rest = () => waiting.splice(0).map(tile);
  }

  return {
    update(data) {
      const hasSameLayout = ["count", "shape", "order"].every((field) => String(data[field]) === String(shown[field]));
      if (data.url !== shown.url) setSheet(data.url, hasSameLayout);
      if (!hasSameLayout) rebuild(data);
      footer.replaceChildren(legend(data.legend));
      const tile = data.chosen === null ? null : mark(data.chosen);
      if (!hasSameLayout) scroll.scrollTop = 0;
      if (tile && (!hasSameLayout || data.chosen !== shown.chosen)) scrollToTile(tile);
      shown = data;
    },
    close: () => URL.revokeObjectURL(sheet),
  };
}
