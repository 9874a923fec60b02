"""The auditor's kit: tools that try to refute fedsec's claims, or those of your own protocol."""

from fedsec.audit.sensitivity import SensitivityViolation, check_sensitivity

__all__ = ["SensitivityViolation", "check_sensitivity"]
