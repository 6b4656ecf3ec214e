import sys

from gradten._cli import main

sys.exit(main())
