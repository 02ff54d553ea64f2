// Before the page is painted, so that it does not flash in the other theme.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;
