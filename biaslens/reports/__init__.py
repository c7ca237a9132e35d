"""Renders an audit for people and programs. Nothing here computes a finding."""
