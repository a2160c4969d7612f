"""IEEE C37.118.2: the codec (`frames`, `configuration`, `data`), and a TCP `client` and `server` over it."""
