"""Where the network and the collection's labels disagree."""

import streamlit as st

import viz
from ui import collection, confusion, label_errors, look, sidebar, view, walls

scene = sidebar.scene()
net = scene.model.net
if st.session_state.pop("explain-mistake", False):
    st.switch_page("pages/saliency.py")

look.heading(
    "Mistakes",
    "An image is right if the classes above 50% are exactly its labels. "
    "Click an image to see the evidence for the class that the network is most wrong about."
    if net.head == "sigmoid"
    else "The matrix counts what each label was taken for, so everything off its diagonal is a mistake. "
    "Click a cell to see its images, and an image to see why the network answered so.",
)

SHOWN = 20


def show_summary(gallery: viz.Gallery, notes: list[str]) -> None:
    notes.append(f"Labels are read {gallery.label_rule}.")
    if unscored_count := int((~gallery.scored).sum()):
        notes.append(f"Left out, with no label or one that is not a class: {look.count(unscored_count, 'image')}.")
    st.caption(" ".join(notes))
    walls.download_table("Mistakes", gallery, gallery.mistakes().tolist())


def show_single_label(gallery: viz.Gallery) -> None:
    mistakes = gallery.mistakes()
    rows, columns, column_of = confusion.cells(gallery)
    choices = {f"{row},{column}": (row, column) for row in rows for column in columns}
    selected = choices.get(view.get("cell", ""))

    matrix_column, image_column = st.columns(2, gap="medium")
    with matrix_column:
        st.subheader(f"{gallery.accuracy:.1%} right, {look.count(len(mistakes), 'mistake')}", anchor=False)
        confusion.show(gallery, selected, lambda cell: view.put(cell=None if tuple(cell) == selected else cell))
        notes = [f"The network chose among all its {len(net.labels):,} classes."]
        if len(rows) < len(gallery.classes[gallery.scored].unique()):
            notes.append(f"These are the {len(rows)} labels with the most mistakes.")
        show_summary(gallery, notes)

    def explain_mistake(index: int) -> None:
        predicted, label = int(gallery.predictions[index]), int(gallery.classes[index])
        view.put(
            explain="class" if predicted == label else "A rather than B", target=predicted, other=label, whole=None
        )
        st.session_state["explain-mistake"] = True

    with image_column:
        listed, title = mistakes, "The most confident mistakes" if len(mistakes) else "No mistakes"
        if selected:
            listed = ((gallery.classes == selected[0]) & (column_of == selected[1])).nonzero()[:, 0]
            listed = listed[gallery.confidence[listed].argsort(descending=True)]
            answer = "any other class" if selected[1] == confusion.OTHER else net.labels[selected[1]]
            title = look.plain(f"{net.labels[selected[0]]}, taken for {answer}: {len(listed):,}")
        st.subheader(title, anchor=False)
        indices = listed[:SHOWN].tolist()
        captions = [
            f"{gallery.confidence[n]:.0%} {net.labels[gallery.predictions[n]]}\nlabel: {walls.label(gallery, n)}"
            for n in indices
        ]
        walls.wall("mistakes", gallery, indices, captions, 4, then=explain_mistake)


def show_multi_label(gallery: viz.Gallery) -> None:
    mistakes = gallery.mistakes()
    table_column, image_column = st.columns(2, gap="medium")
    with table_column:
        st.subheader(f"{gallery.accuracy:.1%} exactly right, {look.count(len(mistakes), 'mistake')}", anchor=False)
        label_errors.show_class_table(gallery)
        show_summary(gallery, [])

    def explain_mistake(index: int) -> None:
        view.put(explain="class", target=gallery.find_worst_error(index)[0], whole=None)
        st.session_state["explain-mistake"] = True

    with image_column:
        st.subheader("The most confident mistakes" if len(mistakes) else "No mistakes", anchor=False)
        indices = mistakes[:SHOWN].tolist()
        captions = [label_errors.describe_errors(gallery, index) for index in indices]
        walls.wall("mistakes", gallery, indices, captions, 4, then=explain_mistake)


def show_mistakes(gallery: viz.Gallery) -> None:
    try:
        gallery.require_targets()
    except ValueError as error:
        st.info(look.plain(str(error)))
    else:
        (show_multi_label if gallery.is_multi_label else show_single_label)(gallery)
    if gallery.unmatched:
        with st.expander(f"Unmatched rows, images and labels: {len(gallery.unmatched):,}", icon=":material/warning:"):
            collection.show_reasons("Item", gallery.unmatched)


net.require_classes()
if gallery := collection.gallery(scene):
    show_mistakes(gallery)
    look.notes(
        "A label counts as a class if it is the class's name, in any case and with or without spaces; for ImageNet, "
        "a synonym or the WordNet id, such as n01440764, will do. A number in a table is a class index. For a network "
        "without class names, directories are numbered as by torchvision's ImageFolder. The most confident mistakes "
        "are the first place to look for wrong labels, and for images that show two things.",
        f"{scene.model.code}\n{collection.code()}\nresult = [gallery.paths[n] for n in gallery.mistakes()]",
    )
