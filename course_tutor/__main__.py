import sys

from course_tutor.cli import main

sys.exit(main())
