"""Operations on a roster and its doors. They return results, and never print or prompt."""
