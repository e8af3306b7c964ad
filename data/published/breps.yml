# Other people's figures. segaudit measured none of them.
source: BREPS (Moskalenko et al. 2026)
address: https://doi.org/10.1609/aaai.v40i10.37757
models: 15
lost: 0.30
gained: 0.03
datasets: 10
cliff: [0.95, 0]
between_people: 0.15
medical: SAM 2.1's results vary widely with the box, and most on medical data.
steadiest: SAM-HQ and SAM-HQ2 are the steadiest, and RobustSAM's results are mixed.
phones: Boxes drawn on phones are less accurate than those drawn on desktops, and give worse masks.
gamma: A Gamma distribution fits the CIoU losses of 25,000 boxes that 2,500 people drew.
