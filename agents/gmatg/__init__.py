"""What GMATG's four agents share: state, context, the search tool and taking turns."""
