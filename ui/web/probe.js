export default componentPerJob((root, { path, photo, cover, size: [height, width], window: side }) => {
  const covering = make("img", { src: cover, alt: "" });
  const patch = make("div", { className: "patch", tabIndex: 0, ariaLabel: "The patch; arrow keys move it" });
  const figure = make("div", { className: "figure" }, make("img", { src: photo, alt: "The picture" }), covering, patch);
  figure.style.aspectRatio = width / height;
  const classes = make("div", { className: "classes" });
  const problem = make("div", { role: "alert" });
  root.replaceChildren(figure, classes, problem);
  let place;

  function draw({ top, left }) {
    const within = (value, length) => Math.round(Math.min(Math.max(value, 0), length - side));
    place = { top: within(top, height), left: within(left, width) };
    const edges = [place.top / height, 1 - (place.left + side) / width, 1 - (place.top + side) / height, place.left / width];
    patch.style.inset = edges.map((edge) => `${100 * edge}%`).join(" ");
    covering.style.clipPath = `inset(${patch.style.inset})`;
  }

  function move(to) {
    draw(to);
    job.send({ do: "tune", settings: place });
  }

  figure.onpointerdown = figure.onpointermove = ({ buttons, pointerId, clientX, clientY }) => {
    if (buttons !== 1) return;
    figure.setPointerCapture(pointerId);
    const area = figure.getBoundingClientRect();
    const scale = width / area.width;
    move({ top: (clientY - area.top) * scale - side / 2, left: (clientX - area.left) * scale - side / 2 });
  };
  patch.onkeydown = (event) => {
    const way = { ArrowUp: [-1, 0], ArrowDown: [1, 0], ArrowLeft: [0, -1], ArrowRight: [0, 1] }[event.key];
    if (!way) return;
    event.preventDefault();
    move({ top: place.top + (way[0] * side) / 4, left: place.left + (way[1] * side) / 4 });
  };

  function row([label, now, before]) {
    const points = 100 * (now - before);
    return [
      make("span", { title: label }, label),
      make("div", { className: "progress" }, make("div", { style: `width: ${100 * now}%` })),
      make("span", {}, `${(100 * now).toFixed(1)}%`),
      make("span", { className: "quiet", title: "Against the whole picture" }, `${points < 0 ? "−" : "+"}${Math.abs(points).toFixed(1)}`),
    ];
  }

  function show(report) {
    problem.textContent = report.message;
    if (!report.patch) return;
    if (!place) draw(report.patch);
    classes.replaceChildren(...report.classes.flatMap(row));
  }

  draw({ top: (height - side) / 2, left: (width - side) / 2 });
  place = null; // until the job says where it was left
  const job = follow(path, show, (text) => (problem.textContent = text));
  return job.close;
});
