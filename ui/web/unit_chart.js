// A fully connected layer as a scatter plot of activation against unit index.
function createUnitChart(root, onSelect, onHover) {
  const [HEIGHT, LEFT_MARGIN, MARGIN] = [400, 48, 22];
  const canvas = make("canvas", { className: "units", role: "img", ariaLabel: "Activation of each unit" });
  root.append(canvas);
  let values, toX, toY;

  function findNearestUnit({ offsetX, offsetY }) {
    const getDistance = (index) => Math.hypot(toX(index) - offsetX, toY(values[index]) - offsetY);
    return values.reduce((best, _, index) => (getDistance(index) < getDistance(best) ? index : best), 0);
  }

  canvas.onclick = (event) => onSelect(findNearestUnit(event));
  canvas.onpointermove = (event) => onHover(findNearestUnit(event));
  canvas.onpointerleave = () => onHover(null);

  function draw(newValues, markedUnit) {
    values = newValues;
    const width = root.clientWidth;
    const low = values.reduce((a, b) => Math.min(a, b), 0);
    const high = values.reduce((a, b) => Math.max(a, b), 0);
    toX = (index) => LEFT_MARGIN + ((width - LEFT_MARGIN - MARGIN) * (index + 0.5)) / values.length;
    toY = (value) => MARGIN + ((HEIGHT - 2.5 * MARGIN) * (high - value)) / (high - low || 1);
    Object.assign(canvas, { width: width * devicePixelRatio, height: HEIGHT * devicePixelRatio });
    const context = canvas.getContext("2d");
    const style = getComputedStyle(canvas);
    context.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(context, { font: `12px ${style.fontFamily}`, textAlign: "right", textBaseline: "middle" });
    for (const tick of new Set([low, 0, high])) {
      context.fillStyle = "#8884";
      context.fillRect(LEFT_MARGIN, toY(tick), width - LEFT_MARGIN - MARGIN, 1);
      context.fillStyle = style.color;
      if (tick || Math.min(toY(low) - toY(0), toY(0) - toY(high)) > 12 || !low || !high) {
        context.fillText(number(tick), LEFT_MARGIN - 6, toY(tick));
      }
    }
    context.textAlign = "center";
    for (let quarter = 0; quarter <= 4; quarter++) {
      const index = Math.round((quarter * (values.length - 1)) / 4);
      context.fillText(index, toX(index), HEIGHT - 10);
    }
    const traceDot = (index, radius) => {
      context.beginPath();
      context.arc(toX(index), toY(values[index]), radius, 0, 2 * Math.PI);
    };
    context.fillStyle = "#7563ee";
    values.forEach((_, index) => {
      traceDot(index, values.length > 200 ? 2.5 : 5);
      context.fill();
    });
    Object.assign(context, { strokeStyle: "#f98c0a", lineWidth: 3 });
    traceDot(markedUnit, 8);
    context.stroke();
  }

  return { draw };
}
