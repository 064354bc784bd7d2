export default component(createHeatMap);
