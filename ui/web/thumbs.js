// Small pictures to click. With `across` they are square and have captions.
export default component((root, pick) => ({
  update({ items, chosen, across }) {
    function thumbnail({ key, title, url, caption }) {
      const options = { title, ariaPressed: String(key === chosen), onclick: () => pick(key) };
      const button = make("button", options, make("img", { src: url, alt: title }));
      return across ? make("figure", {}, button, make("figcaption", { title: caption }, caption)) : button;
    }
    root.style = `--across: ${across ?? 4}`;
    root.replaceChildren(...items.map(thumbnail));
  },
}));
