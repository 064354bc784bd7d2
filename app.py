"""ConvLens. Start it with `streamlit run app.py`."""

import sys
from collections.abc import Callable

import streamlit as st

import viz
from ui import jobs, look, networks, own, recipes, server, shelf, sidebar, view, workspace


def main() -> None:
    st.set_page_config("ConvLens", look.ICON, layout="wide")
    pages = {
        "": [st.Page("pages/home.py", title="Home", icon=":material/home:", default=True)],
        "Explore": [
            st.Page("pages/filters.py", title="Filters", icon=":material/grid_view:"),
            st.Page("pages/activations.py", title="Activations", icon=":material/layers:"),
        ],
        "Networks": [
            st.Page("pages/architecture.py", title="Architecture", icon=":material/account_tree:"),
            st.Page("pages/own.py", title="Your model", icon=":material/upload_file:"),
            st.Page("pages/pair.py", title="Two models", icon=":material/compare:"),
        ],
        "Explain": [
            st.Page("pages/occlusion.py", title="Occlusion", icon=":material/crop_square:"),
            st.Page("pages/saliency.py", title="Saliency", icon=":material/flare:"),
            st.Page("pages/guided.py", title="Guided backprop", icon=":material/gesture:"),
            st.Page("pages/attention.py", title="Attention", icon=":material/visibility:"),
            st.Page("pages/compare.py", title="Compare", icon=":material/fact_check:"),
            st.Page("pages/fooling.py", title="Fooling", icon=":material/theater_comedy:"),
        ],
        "Collection": [
            st.Page("pages/features.py", title="Feature space", icon=":material/scatter_plot:"),
            st.Page("pages/neighbours.py", title="Neighbours", icon=":material/image_search:"),
            st.Page("pages/channel.py", title="Channel", icon=":material/center_focus_strong:"),
            st.Page("pages/mistakes.py", title="Mistakes", icon=":material/rule:"),
        ],
        "Make": [
            st.Page("pages/maximise.py", title="Maximisation", icon=":material/auto_awesome:"),
            st.Page("pages/dream.py", title="DeepDream", icon=":material/nights_stay:"),
            st.Page("pages/inversion.py", title="Inversion", icon=":material/undo:"),
            st.Page("pages/texture.py", title="Texture", icon=":material/texture:"),
            st.Page("pages/style.py", title="Style transfer", icon=":material/palette:"),
            st.Page("pages/fast.py", title="Fast style", icon=":material/bolt:"),
        ],
    }
    chosen = st.navigation(pages, position="top")
    show(chosen.run, chosen.url_path)


@jobs.suspend_idle_work()
def show(run_page: Callable[[], object], page: str) -> None:
    look.apply()
    view.read_link()
    try:
        recipes.follow(page)
        sidebar.show(page)
        recipes.begin(page, sidebar.scene().model.net)
        run_page()
    except (look.NotApplicable, viz.NoClassesError) as reason:
        st.info(str(reason))
    except ValueError as refusal:  # `viz` and `models` name the cause and the remedy
        st.error(look.plain(str(refusal)))
    view.write_link()


jobs.when_idle[:] = [shelf.sweep, workspace.expire, st.cache_resource.clear, networks.make_room]
own.load_functions(sys.argv[1:])
# A function, not a script: otherwise a link to a page on a cold server would run that page without this file.
app = st.App(main, routes=server.routes(), middleware=server.middleware())
