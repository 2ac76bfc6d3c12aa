"""What a worker believes of a large cloud. It only advises: it may be out of date."""
