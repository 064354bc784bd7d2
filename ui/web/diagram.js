export default component(createLayerDiagram);
