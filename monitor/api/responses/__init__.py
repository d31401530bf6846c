"""What the API answers, a module to a subject. The names are public: add, and change none."""
