"""The per-class errors of a multi-label network, which no confusion matrix can show."""

from collections import Counter

import streamlit as st

import viz


def show_class_table(gallery: viz.Gallery) -> None:
    """Show counts, precision and recall for each class that occurs, the class with the most errors first."""
    labeled = Counter[int]()
    missed = Counter[int]()
    extra = Counter[int]()
    for index, classes in enumerate(gallery.class_sets):
        missed_classes, extra_classes = gallery.find_errors(index)
        labeled.update(classes or ())
        missed.update(missed_classes)
        extra.update(extra_classes)
    rows = []
    for class_index in sorted(labeled | extra, key=lambda index: (-missed[index] - extra[index], index)):
        hit_count = labeled[class_index] - missed[class_index]
        predicted_count = hit_count + extra[class_index]
        rows.append(
            {
                "Class": gallery.net.labels[class_index],
                "Images": labeled[class_index],
                "Missed": missed[class_index],
                "Extra": extra[class_index],
                "Precision": 100 * hit_count / predicted_count if predicted_count else None,
                "Recall": 100 * hit_count / labeled[class_index] if labeled[class_index] else None,
            }
        )
    percentage = st.column_config.NumberColumn(format="%.1f%%")
    st.dataframe(rows, hide_index=True, placeholder="–", column_config={"Precision": percentage, "Recall": percentage})


def describe_errors(gallery: viz.Gallery, index: int) -> str:
    missed, extra = gallery.find_errors(index)
    errors = {"missed": missed, "extra": extra}
    return "\n".join(f"{kind}: {gallery.format_classes(classes)}" for kind, classes in errors.items() if classes)
