"""`facewire lab walks`: Facewire and a plain OpenCV loop on labelled video of people who walk past a camera."""
