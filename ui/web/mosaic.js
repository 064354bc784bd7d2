// One picture of many small ones, with a button over each.
export default component((root, pick) => ({
  update({ url, layout, marked }) {
    const cell = (index) =>
      make("button", { ariaLabel: `Picture ${index}`, disabled: index < 0, ariaPressed: String(index === marked), onclick: () => pick(index) });
    const [rows, columns] = [layout.length, layout[0].length];
    root.style = `background-image: url(${url}); --rows: ${rows}; --columns: ${columns}`;
    root.replaceChildren(...layout.flat().map(cell));
  },
}));
