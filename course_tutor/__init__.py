"""What answers the learner: checks, hints, solutions and progress.

Importing this package does not import torch, so the `torch-course` command starts at once.
"""

from course_tutor.catalog import exercise
from course_tutor.notebook_setup import start_chapter
from course_tutor.report import progress

__all__ = ["exercise", "progress", "start_chapter"]
