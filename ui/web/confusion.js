// Rows are labels and columns predictions. A cell's colour is its share of the row.
export default component((root, pick) => ({
  update({ classes, names, counts, chosen }) {
    const cell = (row, column, total) => {
      const [count, at] = [counts[row][column], [classes[row], classes[column]]];
      const title = `${count} of ${total} × ${names[row]} taken for ${names[column]}`;
      const button = make("button", { title, disabled: !count, ariaPressed: String(String(at) === String(chosen)) }, count || "");
      button.onclick = () => pick(at);
      const strength = count ? 14 + 66 * Math.sqrt(count / total) : 0;
      button.style = `--fill: color-mix(in srgb, ${row === column ? "#4477aa" : "#ee7733"} ${strength}%, #8881)`;
      return button;
    };
    const heading = (className, name) => make("span", { className, title: name }, name);
    const rows = counts.flatMap((cells, row) => {
      const total = cells.reduce((sum, count) => sum + count);
      return [heading("row", names[row]), ...cells.map((_, column) => cell(row, column, total))];
    });
    root.style = `--columns: ${classes.length}`;
    const corner = make("span", { className: "corner quiet" }, "taken for →\nlabel ↓");
    root.replaceChildren(corner, ...names.map((name) => heading("column", name)), ...rows);
  },
}));
