"""IEEE C37.118.2: the codec (`frames`, `configuration`, `data`), and a `client` and a `server` over it."""
