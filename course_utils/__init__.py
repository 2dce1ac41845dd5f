"""What a lesson's cells call. Each helper hides plumbing that is not the lesson."""

from course_utils.diagrams import draw_storage, draw_tensor
from course_utils.expected import expect_error, expect_warning
from course_utils.memory import report_new_bytes
from course_utils.plots import COLORS, plot_history
from course_utils.runtime import pick_device, seed_everything, setup
from course_utils.sliders import slider

__all__ = [
    "COLORS",
    "draw_storage",
    "draw_tensor",
    "expect_error",
    "expect_warning",
    "pick_device",
    "plot_history",
    "report_new_bytes",
    "seed_everything",
    "setup",
    "slider",
]
