"""IDM: An Intermediate Domain Module for Domain Adaptive Person Re-ID (Dai et al., ICCV 2021)."""
