"""The demo: enrollment, two doors and attendance on one machine, with synthetic voices and mock pins."""
