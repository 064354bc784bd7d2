// White on black, which shows as a veil over the photo.
export default component((root, pick) => {
  let built;

  function build({ photo, size: [height, width], mask }) {
    const canvas = make("canvas", { height, width, role: "img", ariaLabel: "The mask" });
    const pen = canvas.getContext("2d");
    const clear = () => Object.assign(pen, { fillStyle: "#000" }).fillRect(0, 0, width, height);
    clear();
    if (mask) make("img", { src: mask, onload: ({ target }) => pen.drawImage(target, 0, 0, width, height) });

    const brush = make("input", { type: "range", min: 6, max: 200, value: 70, ariaLabel: "Brush" });
    const erase = make("button", { ariaPressed: "false" }, "Erase");
    erase.onclick = () => (erase.ariaPressed = String(erase.ariaPressed !== "true"));
    let last;
    function stroke({ offsetX, offsetY }) {
      const at = [offsetX, offsetY].map((offset) => (offset * width) / canvas.clientWidth);
      const strokeStyle = erase.ariaPressed === "true" ? "#000" : "#fff";
      Object.assign(pen, { strokeStyle, lineWidth: brush.value, lineCap: "round" }).beginPath();
      pen.moveTo(...(last ?? at));
      pen.lineTo(at[0] + 0.01, at[1]); // a line of no length would leave no dot
      last = at;
      pen.stroke();
    }
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      last = undefined;
      stroke(event);
    };
    canvas.onpointermove = (event) => canvas.hasPointerCapture(event.pointerId) && stroke(event);

    function use() {
      const soft = make("canvas", { height, width });
      Object.assign(soft.getContext("2d"), { fillStyle: "#000" }).fillRect(0, 0, width, height);
      soft.getContext("2d").drawImage(canvas, 0, 0);
      Object.assign(soft.getContext("2d"), { filter: "blur(5px)" }).drawImage(canvas, 0, 0);
      pick(soft.toDataURL().split(",")[1]);
    }
    const buttons = [make("button", { onclick: use }, "Use this mask"), erase, make("button", { onclick: clear }, "Clear")];
    root.replaceChildren(
      make("div", { className: "sheet", style: `--aspect: ${width / height}` }, make("img", { src: photo, alt: "" }), canvas),
      make("div", { className: "bar" }, ...buttons, make("span", { className: "status quiet" }, "Brush"), brush),
    );
  }

  return {
    update(data) {
      if (built !== data.photo) build(data);
      built = data.photo;
    },
  };
});
