// A small picture, enlarged without blur, above its legend.
export default component((root) => ({
  update: (data) => root.replaceChildren(make("img", { src: data.url, alt: "A matrix" }), legend(data.legend)),
}));
