// Streamlit reports no click on a chart while its lasso is the tool, so this listens to Plotly itself.
export default component((root, pick) => {
  const heard = new WeakSet();
  let within;
  function listen({ target }) {
    const plot = target.closest?.(`${within} .js-plotly-plot`);
    if (!plot || heard.has(plot)) return;
    heard.add(plot);
    plot.on("plotly_click", ({ points }) => pick(points[0].customdata));
  }
  document.addEventListener("pointermove", listen);
  return {
    update: ({ key }) => (within = `.st-key-${key}`),
    close: () => document.removeEventListener("pointermove", listen),
  };
});
