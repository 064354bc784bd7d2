"""The picture, what the network makes of it, and a way into each technique."""

import streamlit as st

import viz
from ui import charts, explore, look, previews, sidebar

scene = sidebar.scene()
net = scene.model.net
logits = explore.activations(scene)["output"]

look.heading(
    "Look inside an image network",
    "Here is your picture and what the network takes it for. "
    "Choose another in the sidebar or upload your own, then follow it through the layers.",
)

picture, classes = st.columns([5, 4], gap="large")
with picture:
    st.html(explore.photo_html(scene))
    height, width = scene.x.shape[1:]
    part = "the framed part" if scene.is_cropped else "all of it"
    st.caption(f"{look.plain(scene.picture.title)} · the network sees {part}, at {width}\u00a0×\u00a0{height}\u00a0px")
with classes:
    st.subheader(look.plain(scene.model.title) + (" sees" if net.labels else ""), anchor=False)
    charts.top_classes(logits, net)
    with st.container(horizontal=True):
        look.download("Network's input (PNG)", "input.png", lambda: viz.encode(scene.x))
        output_name = "logits" if net.labels else "output"
        look.download(f"{output_name.capitalize()} (.npy)", f"{output_name}.npy", lambda: look.npy(logits))

TECHNIQUES = {
    "filters": ("Filters", "The patterns that each layer has learnt to look for."),
    "activations": ("Activations", "Where in your picture each channel responds."),
    "architecture": ("Architecture", "The layers, their cost, and why they are laid out so."),
    "own": ("Your model", "Open your own checkpoint on every page."),
    "pair": ("Two models", "Two networks' answers and maps, side by side."),
    "occlusion": ("Occlusion", "Cover a part, and see whether the answer holds."),
    "saliency": ("Saliency", "The regions and pixels behind the answer."),
    "guided": ("Guided backprop", "The strokes that excite a class or a neuron."),
    "attention": ("Attention", "Where a transformer's tokens look."),
    "compare": ("Compare", "Which of these maps deserves your trust."),
    "fooling": ("Fooling", "Another answer, from a change you cannot see."),
    "features": ("Feature space", "A folder of pictures, as a map of what is alike."),
    "neighbours": ("Neighbours", "The pictures nearest to yours, layer by layer."),
    "channel": ("Channel", "The patches that excite one channel most."),
    "mistakes": ("Mistakes", "What the network gets wrong, and why."),
    "maximise": ("Maximisation", "The picture that a class or a channel likes best."),
    "dream": ("DeepDream", "More of whatever a layer sees in your picture."),
    "inversion": ("Inversion", "Your picture, rebuilt from what a layer keeps."),
    "texture": ("Texture", "More of a pattern, to any size and without seams."),
    "style": ("Style transfer", "Repaint your picture, and steer it while it runs."),
    "fast": ("Fast style", "Train a style once, then paint anything at once."),
}
cards = previews.cards(scene)
places = [place for _ in range(0, len(TECHNIQUES), 4) for place in st.columns(4)]
for place, (page, (title, text)) in zip(places, TECHNIQUES.items(), strict=False):
    with place.container(border=True, key=f"card-{page}", gap="xsmall", height="stretch"):
        st.html(f'<img alt="" src="{cards[page]}">')
        st.page_link(f"pages/{page}.py", label=f"**{title}**", icon=":material/arrow_forward:", icon_position="right")
        st.caption(text)

if net.labels:
    result_code = (
        f"top = net.probabilities(net.logits(x[None])[0]).topk({min(5, len(logits))})\n"
        "result = {net.labels[k]: float(p) for p, k in zip(*top)}"
    )
else:
    result_code = 'result = net.activations(x[None], ["output"])["output"][0]'
look.notes(
    "The picture is resized, cropped and normalised as in the network's training. The last layer gives one score, "
    "a logit $z_k$, for each class, and the softmax $p_k = e^{z_k} / \\sum_j e^{z_j}$ turns them into shares. "
    "A network knows only its own classes, and picks among them whatever it is shown.",
    f"{scene.code}\n{result_code}",
)
