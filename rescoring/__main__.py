import sys

from rescoring.cli import main

sys.exit(main())
