export default componentPerJob((root, { path, label }, pick) => {
  let paused = false;
  const done = make("div");
  const status = make("span", { className: "status quiet" }, "Starting…");
  const stop = make("button", { onclick: () => job.send({ do: paused ? "resume" : "pause" }) }, "Stop");
  const bar = make("div", { className: "bar" }, stop, make("span", {}, label), status);
  root.replaceChildren(make("div", { className: "progress", role: "progressbar", ariaLabel: label }, done), bar);

  function show({ state, share, secondsLeft, message }) {
    if (state === "finished" || message) {
      job.close();
      return pick(path); // the page shows the result, or the reason that there is none
    }
    if (paused !== (state === "paused")) stop.textContent = (paused = !paused) ? "Resume" : "Stop";
    done.style.width = `${100 * share}%`;
    status.textContent = `${Math.floor(100 * share)}% · ${paused ? "stopped" : secondsLeft ? timeLeft(secondsLeft) : "working"}`;
  }

  const job = follow(path, show, (problem) => (status.textContent = problem));
  return job.close;
});
