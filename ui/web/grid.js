export default component(createTileGrid);
