# Other people's figures. segaudit measured none of them.
source: BREPS (Moskalenko et al. 2026)
models: 15
lost: 0.30
gained: 0.03
