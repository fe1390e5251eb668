"""PDF text and table extraction, and Word-to-PDF conversion."""
