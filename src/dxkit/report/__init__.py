"""The report: words, figures and the page, all made from the results alone."""
