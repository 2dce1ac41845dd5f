"""Sliders that redraw a figure."""

import inspect
import io
from collections.abc import Callable, Iterable
from typing import Any

import ipywidgets
import matplotlib.pyplot as plt
from IPython.display import display

from course_utils.runtime import keep_random_state


def slider(draw: Callable[..., object], **choices: Iterable[Any]) -> None:
    """Show the figure that `draw` makes, under a slider for each keyword: `slider(draw, lr=[0.01, 0.1, 1.0])`.

    A slider starts at the default of `draw`'s parameter if that is one of its choices, and otherwise at the first.
    """
    parameters = inspect.signature(draw).parameters
    controls = {}
    for name, values in choices.items():
        options = [(f"{value:g}" if isinstance(value, float) else str(value), value) for value in values]
        start = next((i for i, (_, value) in enumerate(options) if value == parameters[name].default), 0)
        controls[name] = ipywidgets.SelectionSlider(
            options=options,
            index=start,
            description=name,
            continuous_update=False,
            style={"description_width": "initial"},
            layout={"width": "32em", "max_width": "100%"},
        )
    # An Image, unlike the Output that `interact` uses, does not flicker and behaves alike in ipywidgets 7 and 8.
    image = ipywidgets.Image(format="png", layout={"max_width": "100%", "align_self": "flex-start"})

    def redraw(_change: object = None) -> None:
        with keep_random_state():  # moving a slider must not change what later cells draw
            draw(**{name: control.value for name, control in controls.items()})
        figure, buffer = plt.gcf(), io.BytesIO()
        figure.savefig(buffer, format="png", bbox_inches="tight")
        plt.close(figure)
        image.value = buffer.getvalue()

    redraw()
    for control in controls.values():
        control.observe(redraw, names="value")
    box = ipywidgets.VBox([*controls.values(), image])
    view = {"version_major": 2, "version_minor": 0, "model_id": box.model_id}
    text = f"[Slider for {', '.join(controls)}: run this notebook to move it.]"
    display({"application/vnd.jupyter.widget-view+json": view, "text/plain": text}, raw=True)
