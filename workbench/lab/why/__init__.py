"""Why a request waited, and what would have helped."""
