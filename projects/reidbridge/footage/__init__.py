"""From a recording and a tracker's output to a site's crops and their manifest."""
