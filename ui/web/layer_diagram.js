// Above, a slab for each block: its height follows the map's size, its thickness the number of channels.
// Below, the layers inside the chosen block, with their branches.
const SHORT = { conv2d: "conv", batch_norm: "norm", max_pool2d: "pool", avg_pool2d: "pool", adaptive_avg_pool2d: "pool",
  layer_norm: "norm", scaled_dot_product_attention: "attend", multi_head_attention_forward: "attend", transpose: "turn", permute: "turn",
  reshape: "shape" };

function createLayerDiagram(root, pick) {
  let data;
  root.classList.add("diagram");

  function button(layer, kind, label, pressed, ...shapes) {
    const title = svg("title", {}, `${label}: ${layer.shape.join(" × ")}`);
    const attributes = { role: "button", tabindex: 0, class: kind, "aria-label": label, "aria-pressed": pressed };
    const node = svg("g", attributes, title, ...shapes);
    node.onclick = () => pick(layer.name);
    node.onkeydown = ({ key }) => key === "Enter" && pick(layer.name);
    return node;
  }

  function slabs(blocks, chosen, width) {
    const pitch = Math.min((width - 24) / blocks.length, 84);
    const upright = pitch >= 56;
    const tallest = Math.max(...data.layers.map((layer) => (layer.is_map ? layer.shape[1] : 1)));
    const nodes = blocks.map((layers, index) => {
      const last = layers.at(-1);
      const label = layers.length > 1 ? last.block : last.label;
      const flat = !last.is_map;
      const height = flat ? 12 + 3 * Math.log2(last.shape[0] ?? 1) : 8 + 50 * Math.sqrt(last.shape[1] / tallest);
      const thick = flat ? 5 : Math.max(3, pitch * 0.055 * (Math.log2(last.shape[0]) - 2));
      const depth = flat ? 0 : Math.min(height * 0.25, pitch * 0.36);
      const centre = 24 + pitch * (index + 0.5);
      const [x, y] = [centre - (thick + depth) / 2, 40 - (height - depth) / 2];
      const outline = `M${x} ${y}h${thick}v${height}h${-thick}z M${x} ${y}l${depth} ${-depth}h${thick}l${-depth} ${depth}z
        M${x + thick} ${y}l${depth} ${-depth}v${height}l${-depth} ${depth}z`;
      const placing = upright
        ? { x: centre, y: 92, "text-anchor": "middle" }
        : { transform: `translate(${centre + 4} 86) rotate(${pitch < 24 ? -62 : -38})`, "text-anchor": "end" };
      const kind = (layers.find(({ kind }) => kind === "convolution" || kind === "attention") ?? layers[0]).kind;
      return button(
        last, kind, label, layers.includes(chosen),
        svg("rect", { x: centre - pitch / 2, width: pitch, height: 82, fill: "transparent" }),
        svg("path", { class: "face", d: outline }),
        svg("text", placing, label.replace(/^Conv2d_|^features\.(?=\D)|^encoder\.layers\./, "")),
      );
    });
    const above = data.auxiliary.length ? 30 : 0;
    const heads = data.auxiliary.map(({ name, reads }) => {
      const x = 24 + pitch * (blocks.findIndex((layers) => layers.some((layer) => layer.name === reads)) + 0.5);
      const text = svg("text", { x: x + 6, y: -14 }, name, svg("tspan", { x: x + 6, dy: 12 }, "training only"));
      return svg("g", { class: "auxiliary" }, svg("path", { class: "edge", d: `M${x} 22V-24` }), text);
    });
    const [across, height] = [24 + pitch * blocks.length, above + (upright ? 100 : 140)];
    return svg("svg", { width: across, height, viewBox: `0 ${-above} ${across} ${height}` }, ...heads, ...nodes);
  }

  function inside(layers, chosen, width) {
    // A layer goes one column after its inputs, in its input's lane if that is still free there.
    const places = new Map();
    const laneEnds = [];
    const entry = { column: 0, lane: 0 };
    const sources = (layer) => layer.inputs.map((name) => places.get(name) ?? entry);
    for (const layer of layers) {
      const column = 1 + Math.max(0, ...sources(layer).map((source) => source.column));
      let lane = Math.min(...sources(layer).map((source) => source.lane), laneEnds.length);
      while (laneEnds[lane] >= column) lane++;
      laneEnds[lane] = column;
      places.set(layer.name, { column, lane });
    }
    const columns = Math.max(...laneEnds);
    const pitch = Math.min(Math.max((width - 30) / columns, 48), 96);
    const half = pitch * 0.41;
    const at = ({ column, lane }) => [column ? 24 + pitch * (column - 0.5) : -half, 22 + 27 * lane];
    const edges = layers.flatMap((layer) =>
      sources(layer).map((source) => {
        const target = places.get(layer.name);
        const [[x0, y0], [x1, y1]] = [at(source), at(target)];
        const [from, to] = [x0 + half, x1 - half];
        const skips = target.column - source.column > 1 && source.lane === target.lane && layer.inputs.length > 1;
        const d = skips
          ? `M${from} ${y0}q6 0 8 -10t12 -10H${x1 - 10}q10 0 10 10`
          : `M${from} ${y0}H${Math.max(from, to - 16)}C${to - 6} ${y0} ${to - 12} ${y1} ${to} ${y1}`;
        return svg("path", { class: "edge", d });
      }),
    );
    const nodes = layers.map((layer) => {
      const [x, y] = at(places.get(layer.name));
      return button(
        layer, layer.kind, layer.label, layer === chosen,
        svg("rect", { class: "face", x: x - half, y: y - 10, width: 2 * half, height: 20, rx: 10 }),
        svg("text", { x, y: y + 4, "text-anchor": "middle" }, SHORT[layer.op] ?? layer.op),
      );
    });
    const picture = svg("svg", { width: 24 + pitch * columns, height: 9 + 27 * laneEnds.length }, ...edges, ...nodes);
    return make("div", { className: "inside" }, picture);
  }

  function draw() {
    const blocks = [];
    for (const layer of data.layers) {
      if (blocks.at(-1)?.[0].block === layer.block) blocks.at(-1).push(layer);
      else blocks.push([layer]);
    }
    const chosen = data.layers.find((layer) => layer.name === data.chosen);
    const block = blocks.find((layers) => layers.includes(chosen));
    root.replaceChildren(slabs(blocks, chosen, width), ...(block.length > 1 ? [inside(block, chosen, width)] : []));
    const [list, pressed] = [root.querySelector(".inside"), root.querySelector(".inside [aria-pressed=true]")];
    if (list) list.scrollLeft = pressed.getBBox().x - width / 2;
  }

  let width = 800;
  const resized = new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width === width || !contentRect.width) return;
    width = contentRect.width;
    if (data) draw();
  });
  resized.observe(root);
  return {
    update(next) {
      data = next;
      draw();
    },
    close: () => resized.disconnect(),
  };
}
