"""`cascade`: its features, its trees and how they learn."""
