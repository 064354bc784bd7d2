"""The user's own checkpoint, beside exactly what it is shown."""

import streamlit as st

import viz
from ui import charts, checkpoints, collection, explain, explore, look, model_settings, networks, sidebar

scene = sidebar.scene()
model = scene.model
net = model.net
output = explore.activations(scene)["output"]

look.heading(
    "Your model",
    "Open a checkpoint, and every page works on it. Nothing in the file is executed. "
    "Check that the image on the right is prepared as in your validation pass.",
)
dataset = collection.pick()

controls, result = st.columns([3, 2], gap="large")
with controls:
    st.subheader("The weights", anchor=False)
    checkpoints.show_opener()
    own = checkpoints.select_model(dataset)
    is_loaded = own is not None and model.name != networks.OFFLINE_MODEL
    if own and is_loaded:
        facts = [own.architecture or "Your code", look.count(net.parameters, "parameter")]
        facts.append(f"{len(net.labels):,} classes" if net.labels else net.head)
        if net.head == "binary":
            facts.append("one logit")
        if net.channels == 1:
            facts.append("grayscale images")
        st.success(look.plain(f"{own.title}: {' · '.join(facts)}"), icon=":material/check:")
        st.subheader("Its output", anchor=False)
        model_settings.show_output_settings(own, net, output, dataset)
    if own:
        st.subheader("Its input", anchor=False)
        model_settings.show_input_settings(own, net if is_loaded else None)
    else:
        st.caption(
            "A safetensors file or a PyTorch state dict of a torchvision or timm network, up to 2 GB, also with a "
            "changed head, stem or pooling, or inside a training checkpoint. For an architecture of your own, start "
            "the app with `--model file.py:function`."
        )

with result:
    st.subheader(f"What {look.plain(model.title)} is shown", anchor=False)
    explain.figure(net.preprocessing.seen(scene.x), "The network's input", sharp=True)
    st.caption(look.plain(net.preprocessing.describe()))
    charts.top_classes(output, net, 3)
    look.download("Input (PNG)", "input.png", lambda: viz.encode(net.preprocessing.seen(scene.x)))

output_code = "net.logits(x[None])[0]"
look.notes(
    "The names and shapes of the weights are compared with those of torchvision's and timm's networks, after the stem, "
    "the pooling and the head are adapted to the file. Networks that fit are run on one image, and you are asked only "
    "if their outputs differ. With a labeled collection they are ranked on a sample of it, and one is selected if it "
    "is significantly better than all others.",
    f"{scene.code}\nresult = {f'net.probabilities({output_code})' if net.labels else output_code}",
)
