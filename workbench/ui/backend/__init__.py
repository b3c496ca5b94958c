"""The page's own back end, behind `/workbench/live`. It is not a public API."""
